"""The grammar notation of HTK's HParse."""

import re

from wfst_asr.base.files import StrPath
from wfst_asr.language.grammar.network import GrammarNetwork, paused_collection
from wfst_asr.language.grammar.rules import NULL, Choice, Expression, Repeat, Rule, expand, optional, series
from wfst_asr.language.grammar.tokens import END, TokenCursor

_NAME = r"(?: [^\s{}\[\]<>|=$();\\/*%] | /(?!\*) | \\. )++"
_TOKEN = re.compile(
    rf"""(?P<skip> \s+ | /\*.*?\*/ )
       | (?P<word> {_NAME} (?: %(?: % | {_NAME} ) )? )
       | (?P<definition> \${_NAME} \s*+ = )
       | (?P<variable> \${_NAME} )
       | (?P<unclosed> /\* )
       | (?P<sign> << | . )""",
    re.VERBOSE | re.DOTALL,
)
_CLOSING = {"(": ")", "[": "]", "{": "}", "<": ">"}
_FACTOR_STARTS = frozenset(("word", "variable", "<<", *_CLOSING))


@paused_collection()
def hparse_network(text: str, path: StrPath | None = None, *, rule: str | None = None) -> GrammarNetwork:
    """The network of the file's last expression, or of the variable named `rule`."""
    parser = _Parser(text, path)
    expression = parser.network()
    if rule is not None:
        variable = parser.variables.get("$" + rule.removeprefix("$"))
        if variable is None or variable.body is None:
            raise parser.tokens.error(f"the variable {rule} is not defined")
        expression = variable
    return expand(expression, path)


class _Parser:
    def __init__(self, text: str, path: StrPath | None) -> None:
        self.tokens = TokenCursor(_TOKEN, text, path)
        self.variables: dict[str, Rule] = {}

    def network(self) -> Expression:
        tokens = self.tokens
        while tokens.kind == "definition":
            line, variable = tokens.line, self._variable()
            variable.line, variable.body = line, self._expression()  # As in HTK, the last definition holds.
            tokens.expect(";", f"';' to end the definition of {variable.name}")
        if tokens.kind != "(":
            raise tokens.unexpected("a definition `$name = ...;` or the network in parentheses")
        expression = self._factor()
        tokens.skip(";")
        tokens.expect(END, "nothing after the parentheses around the whole network")
        return expression

    def _variable(self) -> Rule:
        line, text = self.tokens.line, self.tokens.text
        name = text[:-1].rstrip() if self.tokens.kind == "definition" else text
        self.tokens.take()
        return self.variables.setdefault(name, Rule(name, self.tokens.path, line))

    def _expression(self) -> Expression:
        items = []
        while True:
            sequence = [self._factor()]
            while self.tokens.kind in _FACTOR_STARTS:
                sequence.append(self._factor())
            items.append(series(sequence))
            if not self.tokens.skip("|"):
                return Choice(items)

    def _factor(self) -> Expression:
        tokens, kind = self.tokens, self.tokens.kind
        if kind == "word":
            word = re.sub(r"\\(.)|%.*", r"\1", tokens.take(), flags=re.DOTALL)  # Drops an external name.
            return NULL if word == "!NULL" else word
        if kind == "variable":
            return self._variable()
        if kind == "<<":
            raise tokens.error("context-dependent loops << >> are not supported; use a plain loop < >")
        if kind not in _CLOSING:
            raise tokens.unexpected("a word, a $variable or a bracket")
        with tokens.brackets(_CLOSING[kind]):
            item = self._expression()
        item = Repeat(item) if kind in "<{" else item
        return optional(item) if kind in "[{" else item
