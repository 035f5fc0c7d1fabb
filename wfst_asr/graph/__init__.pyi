from .compiler import Compiler as Compiler
from .graph import Graph as Graph, StateGraph as StateGraph
from .transducers import Transducers as Transducers, graph_to_pynini as graph_to_pynini
