"""The defaults that the API, the commands and the stages share. Importing this must stay cheap."""

RIVALS = 10
"""How many of the best paths compete with the consensus in MBR decoding."""

SENTENCES = 20
"""How many sentences of each lattice an LM of whole sentences scores."""

NEURAL_WEIGHT = 0.5
"""A neural LM's share of the LM score. The lattice's own LM scores keep the rest."""

HIT_THRESHOLD = 0.2
"""The least posterior of a hit in keyword search."""
