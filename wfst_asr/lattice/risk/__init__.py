"""Minimum Bayes risk: alignment by edit distance, consensus networks and confidences."""
