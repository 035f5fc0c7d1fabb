"""The JSpeech Grammar Format, version 1.0."""

import re
from pathlib import Path

from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.language.grammar.network import (
    TAG,
    Annotation,
    GrammarNetwork,
    paused_collection,
    relative_costs,
)
from wfst_asr.language.grammar.rules import (
    NULL,
    VOID,
    Choice,
    Expression,
    Repeat,
    Rule,
    expand,
    optional,
    series,
)
from wfst_asr.language.grammar.tokens import END, TokenCursor

SUFFIXES = (".gram", ".jsgf", ".jsg")

_TOKEN = re.compile(
    r"""(?P<skip> \s+ | //[^\n]* | /\*.*?\*/ | \#(?i:JSGF)\b[^;\n]*;? )
      | (?P<word> [^\s;=|*+<>()\[\]{}"/] (?: [^\s;=|*+<>()\[\]{}"/] | /(?![/*]) )*+ )
      | (?P<rule> <[ \t]*+[^\s<>]++[ \t]*+> )
      | (?P<quoted> "(?: [^"\\\n] | \\. )*+" )
      | (?P<tag> \{(?: [^}\\] | \\. )*+\} )
      | (?P<weight> /(?!\*)[^/\n]*+/ )
      | (?P<unclosed> /\*? | ["{<] )
      | (?P<sign> . )""",
    re.VERBOSE | re.DOTALL,
)
_ITEM_STARTS = frozenset(("word", "rule", "quoted", "(", "["))


@paused_collection()
def jsgf_network(text: str, path: StrPath | None = None, *, rule: str | None = None) -> GrammarNetwork:
    """The network of one rule, or of all public rules. Imports are looked for beside `path`."""
    main = _Module(text, path)
    _Library(main).link()
    if rule is not None:
        name = rule.strip("<>").rpartition(".")[2]
        if name not in main.defined:
            known = ", ".join(f"<{public}>" for public in list(main.public)[:20])
            raise InputError(f"there is no rule <{name}>; the public rules are: {known}", path)
        return expand(main.defined[name], path)
    if not main.public:
        raise InputError("no rule is public; write `public` before one, or choose one with --rule", path)
    return expand(Choice(list(main.public.values())), path)


def decode_jsgf(data: bytes, path: StrPath) -> str:
    """A grammar file's text: UTF-8, or else in the encoding that its JSGF header names."""
    try:
        return files.decode(data, path)
    except InputError as error:
        header = re.match(rb"\s*#JSGF[ \t]+\S+[ \t]+([\w-]+)", data)
        try:
            return data.decode(header[1].decode() if header else "utf-8")
        except LookupError, ValueError:
            raise error from None


class _Module:
    """One parsed file."""

    def __init__(self, text: str, path: StrPath | None) -> None:
        self.path, self.name = path, ""
        self.imports: dict[str, int] = {}
        self.rules: dict[str, Rule] = {}
        self.defined: dict[str, Rule] = {}
        self.public: dict[str, Rule] = {}
        self._tokens = TokenCursor(_TOKEN, re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")), path)
        while self._tokens.kind != END:
            self._statement()

    def _statement(self) -> None:
        tokens = self._tokens
        keyword = tokens.text.lower()
        if keyword in ("grammar", "import", "public"):
            tokens.take()
        if keyword == "grammar":
            self.name = tokens.expect("word", "the grammar's name")
        elif keyword == "import":
            line = tokens.line
            self.imports[tokens.expect("rule", "<grammar.rule>")[1:-1].strip()] = line
        elif keyword != ";":
            self._definition(public=keyword == "public")
        tokens.expect(";", "';' at the end of the statement before" if tokens.kind == "=" else None)

    def _definition(self, *, public: bool) -> None:
        tokens = self._tokens
        line = tokens.line
        name = tokens.expect("rule", "a rule such as `<name> = words;`")[1:-1].strip()
        if name in ("NULL", "VOID"):
            raise InputError(f"<{name}> is built in, and can't be defined", self.path, line)
        if name in self.defined:
            cause = f"<{name}> is already defined on line {self.defined[name].line}"
            raise InputError(cause, self.path, line)
        rule = self.defined[name] = self._rule(name, line)
        if public:
            self.public[name] = rule
        tokens.expect("=")
        rule.line, rule.body = line, self._alternatives()

    def _rule(self, name: str, line: int) -> Rule:
        if name not in self.rules:
            self.rules[name] = Rule(f"<{name}>", self.path, line)
        return self.rules[name]

    def _alternatives(self) -> Expression:
        tokens, items, weights = self._tokens, [], []
        while True:
            if tokens.kind == "weight":
                weights.append(self._weight())
            sequence = [self._item()]
            while tokens.kind in _ITEM_STARTS:
                sequence.append(self._item())
            items.append(series(sequence))
            if not tokens.skip("|"):
                break
        if not weights:
            return items[0] if len(items) == 1 else Choice(items)
        if len(weights) != len(items):
            raise tokens.error("if one alternative has a weight, all of them need one")
        try:
            return Choice(items, relative_costs(weights).tolist())
        except InputError as error:
            raise tokens.error(error.cause) from None

    def _weight(self) -> float:
        try:
            weight = float(self._tokens.text.strip("/ \t").rstrip("fFdD"))
        except ValueError:
            raise self._tokens.unexpected("a weight such as /0.5/") from None
        self._tokens.take()
        return weight

    def _item(self) -> Expression:
        tokens = self._tokens
        kind, line = tokens.kind, tokens.line
        item: Expression
        if kind == "word":
            item = tokens.take()
        elif kind == "quoted":
            item = series(re.sub(r'\\(["\\])', r"\1", tokens.take()[1:-1]).split())
        elif kind == "rule":
            name = tokens.take()[1:-1].strip()
            item = NULL if name == "NULL" else VOID if name == "VOID" else self._rule(name, line)
        elif kind in ("(", "["):
            with tokens.brackets(")" if kind == "(" else "]"):
                item = self._alternatives() if kind == "(" else optional(self._alternatives())
        else:
            raise tokens.unexpected("a word, a <rule> or a bracket")
        while tokens.kind in ("*", "+", "tag"):
            text = tokens.take()
            if text in ("*", "+"):
                item = Repeat(item) if text == "+" else optional(Repeat(item))
            else:
                item = series([item, Annotation(TAG, re.sub(r"\\([{}\\])", r"\1", text[1:-1]).strip())])
        return item


class _Library:
    """A grammar and those that it refers to, each read once."""

    def __init__(self, main: _Module) -> None:
        self._modules = [main]
        self._by_file = {Path(main.path).resolve(): main} if main.path else {}

    def link(self) -> None:
        """Point each rule that a file uses but doesn't define at its definition elsewhere."""
        for module in self._modules:  # The list grows as files are opened.
            imported: dict[str, set[Rule]] = {}
            for full_name, line in module.imports.items():
                grammar = full_name.rpartition(".")[0]
                for name, rule in self._public_rules(module, full_name, line).items():
                    for alias in (name, f"{grammar}.{name}", f"{grammar.rpartition('.')[2]}.{name}"):
                        imported.setdefault(alias, set()).add(rule)
            for name, rule in module.rules.items():
                if name in module.defined:
                    continue
                found = imported.get(name, set())
                if not found and "." in name:
                    found = set(self._public_rules(module, name, rule.line).values())
                if len(found) > 1:
                    cause = f"<{name}> may mean several imported rules; write it as <grammar.rule>"
                    raise InputError(cause, module.path, rule.line)
                rule.body = next(iter(found), None)

    def _public_rules(self, module: _Module, full_name: str, line: int | None) -> dict[str, Rule]:
        grammar, _, name = full_name.rpartition(".")
        if not re.fullmatch(r"[\w$-]+(\.[\w$-]+)*", grammar) or len(grammar) > 200:
            raise InputError(f"<{full_name}> is not of the form <grammar.rule>", module.path, line)
        own = grammar in (module.name, module.name.rpartition(".")[2])
        rules = module.defined if own else self._open(module, grammar, line).public
        if name != "*" and name not in rules:
            raise InputError(f"the grammar {grammar} has no public rule <{name}>", module.path, line)
        return rules if name == "*" else {name: rules[name]}

    def _open(self, module: _Module, grammar: str, line: int | None) -> _Module:
        if module.path is None:
            raise InputError(f"to import {grammar}, give the path of the importing grammar", None, line)
        folder, parts = Path(module.path).parent, grammar.split(".")
        stems = [folder.joinpath(*parts), folder / grammar, folder / parts[-1]]
        package, place = tuple(module.name.split(".")[:-1]), folder.resolve().parts
        if package and place[-len(package) :] == package:  # The file lies in its package's folder.
            stems.insert(0, Path(*place[: -len(package)], *parts))
        for path in (Path(f"{stem}{suffix}") for stem in stems for suffix in SUFFIXES):
            if path.is_file():
                if path.resolve() not in self._by_file:
                    self._modules.append(_Module(decode_jsgf(files.read_bytes(path), path), path))
                    self._by_file[path.resolve()] = self._modules[-1]
                return self._by_file[path.resolve()]
        cause = f"the grammar {grammar} was not found; put {parts[-1]}.gram or .jsgf beside this file"
        raise InputError(cause, module.path, line)
