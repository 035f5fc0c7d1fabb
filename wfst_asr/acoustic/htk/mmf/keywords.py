"""The keywords of HTK 3.4's model and transform files: their binary codes, and what follows each."""

_KEYWORDS = {
    0: "BEGINHMM USE ENDHMM NUMMIXES NUMSTATES STREAMINFO VECSIZE NULLD POISSOND GAMMAD RELD GEND DIAGC "
    "FULLC XFORMC STATE TMIX MIXTURE STREAM SWEIGHTS MEAN VARIANCE INVCOVAR XFORM GCONST DURATION "
    "INVDIAGC TRANSP DPROB LLTC LLTCOVAR PROJSIZE",
    90: "XFORMKIND PARENTXFORM NUMXFORMS XFORMSET LINXFORM OFFSET BIAS LOGDET BLOCKINFO BLOCK BASECLASS "
    "CLASS XFORMWGTSET CLASSXFORM MMFIDMASK PARAMETERS NUMCLASSES ADAPTKIND PREQUAL INPUTXFORM",
    110: "RCLASS REGTREE NODE TNODE",
    119: "HMMSETID",
}
CODES = {key: code for first, keys in _KEYWORDS.items() for code, key in enumerate(keys.split(), first)}
KEYS = {code: key for key, code in CODES.items()}
STRINGS = {"USE", "TMIX", "XFORMKIND", "MMFIDMASK", "PARAMETERS", "ADAPTKIND", "HMMSETID"}
VECTORS = {"MEAN", "VARIANCE", "SWEIGHTS", "DURATION", "BIAS"}
SCALARS = {"MIXTURE", "GCONST", "LOGDET"}
TRIANGLES = {"INVCOVAR", "LLTCOVAR"}
# The whole numbers after a keyword, as `struct` codes; after "*" come as many more as the last one says.
_INTEGERS = {
    **dict.fromkeys(VECTORS | TRIANGLES, "h"),
    **dict.fromkeys(["NUMSTATES", "VECSIZE", "PROJSIZE", "STATE", "MIXTURE", "STREAM", "TRANSP"], "h"),
    **dict.fromkeys(["NUMXFORMS", "LINXFORM", "BLOCK", "CLASS", "NUMCLASSES"], "i"),
    **{"RCLASS": "h", "REGTREE": "h", "NUMMIXES": "h", "XFORM": "hh", "CLASSXFORM": "ii"},
    **{"STREAMINFO": "h*", "BLOCKINFO": "i*", "NODE": "ii*", "TNODE": "ii*"},
}
_INTEGERS_AFTER = {
    ("LINXFORM", "VECSIZE"): "i",
    ("~f", "VECSIZE"): "i",
    ("PARAMETERS", "STREAMINFO"): "i*",
    ("KIND", "LINXFORM"): "",
    ("PREQUAL", "LINXFORM"): "",
}


def integer_form(key: str, previous: str) -> str:
    """The whole numbers after a keyword. Transforms and classes use some keywords in their own way."""
    return _INTEGERS_AFTER.get((previous, key), _INTEGERS.get(key, ""))


def number_count(key: str, args: tuple[int, ...]) -> int:
    """How many real numbers follow a keyword with these sizes."""
    if key in VECTORS:
        return args[0]
    if key in TRIANGLES:
        return args[0] * (args[0] + 1) // 2
    return args[0] * args[-1] if key in ("TRANSP", "XFORM") else int(key in SCALARS)
