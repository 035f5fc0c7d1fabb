from .arrays import ArrayFst as ArrayFst, symbol_table as symbol_table
