"""Speaker adaptation, and the projections and retraining that are estimated like it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
