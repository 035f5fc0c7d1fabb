"""The defaults that the API, the commands and the stages share. Importing this must stay cheap."""

RIVALS = 10
"""How many of the best paths compete with the consensus in MBR decoding."""

SENTENCES = 20
"""How many sentences of each lattice an LM of whole sentences scores."""
