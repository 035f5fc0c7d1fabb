"""Model updates: maximum likelihood, tying and extended Baum-Welch."""
