from .alignment.aligning import align as align
from .alignment.labels import align_labels as align_labels
from .alignment.words import transcript_lexicon as transcript_lexicon
from .english.bundle import Bundle as Bundle
from .english.transcribing import Transcriber as Transcriber
from .language import read_language as read_language
from .passes.acoustic_rescoring import AcousticRescore as AcousticRescore, LatticeDecoder as LatticeDecoder
from .passes.adaptive import Adapt as Adapt, with_adaptation as with_adaptation
from .passes.decoding import Decode as Decode
from .passes.given_lattices import marked as marked, within as within
from .passes.interface import Audio as Audio, Output as Output, Pass as Pass
from .passes.lattice_passes import Consensus as Consensus, NeuralRescore as NeuralRescore, Rescore as Rescore
from .recognizer import Recognizer as Recognizer, Result as Result
from .streaming import Stream as Stream
from .system import Step as Step, System as System
from .training_lattices import read_lattices as read_lattices, recognize_lattices as recognize_lattices
from .vocabulary import pronounce as pronounce
