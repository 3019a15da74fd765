"""Makes mutants from C source: copies that each differ from it by one small fault.

A mutant's name is its file, its function, and its statement with the change in «old→new». It holds
no line number, so an edit renames only the mutants of the statements that it touches.
"""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

TOKEN = re.compile(r"""
    (?P<skipped> /\*.*?\*/ | //[^\n]* | ^\#[ ]*(?!define\b)(?:\\\n|[^\n])* | \\\n )
  | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' | \d[\w.]* | \#?\w+
  | -> | :: | \+\+ | -- | && | \|\| | (?:<<|>>|[-+*/%&|^<>=!])=? | \S
""", re.VERBOSE | re.DOTALL | re.MULTILINE)

SWAPS = {
    "<": "<=", "<=": "<", ">": ">=", ">=": ">", "==": "!=", "!=": "==",
    "&&": "||", "||": "&&", "!": "", "~": "",
    "++": "--", "--": "++", "+=": "=", "-=": "+=", "|=": "=", "&=": "=",
    "true": "false", "false": "true", "dq_min": "dq_max", "dq_max": "dq_min",
    "CLOCK_MONOTONIC": "CLOCK_BOOTTIME", "CLOCK_BOOTTIME": "CLOCK_MONOTONIC",
    "CLOCK_REALTIME": "CLOCK_BOOTTIME",
}
# These count only between spaces, where clang-format puts a binary operator.
BINARY_SWAPS = {
    "+": "-", "-": "+", "*": "/", "/": "*", "%": "/", "&": "|", "|": "&", "<<": ">>", ">>": "<<",
}
SYSTEM_FLAG = re.compile(r"(TFD|EFD|EPOLL|F|FD|O|MAP|MREMAP|IORING|IOSQE)_\w+|E?POLL[A-Z]+")
ENTER = re.compile(r"\bdq_enter(\w*)\((\w+), \w+\)")
LEAVE = re.compile(r"\bdq_leave\w*\(\w+\)")
NUMBER = re.compile(r"(0x[\da-f]+|\d+)[ul]*", re.IGNORECASE)
# What follows the first word of a statement that is a call or an assignment, not a declaration.
AFTER_SUBJECT = re.compile(r"[(.\[;]|->|\+\+|--|(<<|>>|[-+*/%&|^])?=")
BEFORE_STATEMENT = {";", "{", "}", ")", ":", "else", "do"}
OBSERVER = re.compile(r"PROBE|CHECK(_[A-Z]+)?")
KEYWORDS = {"if", "else", "for", "while", "do", "switch", "case", "default", "return",
            "static_assert"}


def enter_unlocked(call: "re.Match[str]") -> str:
    """All of it but the lock, so that no test of a bad argument or of fork kills the mutant."""
    kind, queue = call.groups()
    refused = f"!{queue} || dq_is_for_timers({queue})" if kind == "_for_items" else f"!{queue}"
    return f"({refused} ? -EINVAL : dq_is_usable({queue}) ? 0 : dq_adopt({queue}))"


class Mutant(NamedTuple):
    name: str
    path: Path
    line: int
    start: int
    end: int
    new: str

    def applied_to(self, source: str) -> str:
        return f"{source[:self.start]} {self.new} {source[self.end:]}"


class Source:
    """One file's tokens, and the function, macro or initializer that each belongs to."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.text = path.read_text()
        self.tokens = [token for token in TOKEN.finditer(self.text) if not token["skipped"]]
        self.words = [token[0] for token in self.tokens]
        # From a token's index to its owner, and the range of tokens that the owner's body covers.
        self.owners: dict[int, tuple[str, range]] = {}
        self.find_owners()

    def find_owners(self) -> None:
        at = begun = 0
        while at < len(self.words):
            if self.words[at] == "#define":
                at = begun = self.own(self.words[at + 1], at + 2, self.end_of_macro(at))
            elif self.words[at] == "{":
                at = begun = self.own(self.declared(begun, at), at + 1, self.partner(at)) + 1
            else:
                at += 1
                begun = at if self.words[at - 1] == ";" else begun

    def own(self, name: str, first: int, end: int) -> int:
        body = range(first, end)
        self.owners.update((at, (name, body)) for at in body)
        return end

    def end_of_macro(self, at: int) -> int:
        end = re.compile(r"(?<!\\)\n").search(self.text, self.tokens[at].start())
        assert end
        return sum(token.start() < end.start() for token in self.tokens)

    def partner(self, at: int) -> int:
        """The bracket that closes the one at `at`."""
        depth = 0
        for end in range(at, len(self.words)):
            depth += (self.words[end] in "([{") - (self.words[end] in ")]}")
            if depth == 0:
                return end
        raise ValueError(f"{self.path}: a bracket is never closed")

    def declared(self, first: int, end: int) -> str:
        head = re.sub(r"__attribute__ \( \(.*?\) \)", "", " ".join(self.words[first:end]))
        name = re.search(r"(\w+)( [(\[=]|$)", head)
        return name[1] if name else "?"

    def starts_line(self, at: int) -> bool:
        return "\n" in self.text[self.tokens[at - 1].end():self.tokens[at].start()]

    def is_between_spaces(self, at: int) -> bool:
        token = self.tokens[at]
        return self.text[token.start() - 1].isspace() and self.text[token.end()].isspace()

    def starts_statement(self, at: int) -> bool:
        """Also true of what an if, an else or a loop controls."""
        return self.starts_line(at) and self.words[at - 1] in BEFORE_STATEMENT

    def statement_around(self, first: int, last: int) -> tuple[int, int]:
        body = self.owners[first][1]
        rows = self.words[body.start - 1] == "{" and self.words[body.stop - 1] == ","

        def divides(at: int) -> bool:
            if at not in body or self.starts_statement(at):
                return True
            is_field = self.words[at - 1] == "," and (rows or self.words[at] in ".}")
            return is_field and self.starts_line(at)

        while first > body.start and not divides(first):
            first -= 1
        while not divides(last + 1):
            last += 1
        return first, last

    def mutant(self, first: int, last: int, new: str) -> Mutant:
        start, end = self.tokens[first].start(), self.tokens[last].end()
        left, right = (self.tokens[at] for at in self.statement_around(first, last))
        change = (f"{self.text[left.start():start]}«{self.text[start:end]}→{new}»"
                  f"{self.text[end:right.end()]}")
        name = f"{self.path.name} {self.owners[first][0]}: {' '.join(change.split())}"
        return Mutant(name, self.path, self.text.count("\n", 0, start) + 1, start, end, new)

    def other_number(self, at: int, value: int) -> str:
        before, after = self.words[at - 1], "".join(self.words[at + 1:at + 2])
        # A bound is moved by the change to its comparison, and {0} only stands for "empty".
        if value == 0 and (before in ("<", "<=", ">", ">=") or before + after == "{}"):
            return self.words[at]
        # Callers test a result for being negative.
        if value == 0 and before in ("return", "?", ":") and after in (";", ":"):
            return "-1"
        return str(0 if value == 1 else value + 1)

    def replacement(self, at: int) -> str:
        """What to put for one token: itself, if there is nothing."""
        word = self.words[at]
        if number := NUMBER.fullmatch(word):
            return self.other_number(at, int(number[1], 0))
        if SYSTEM_FLAG.fullmatch(word):
            return "0"
        if re.fullmatch("E[A-Z]+", word) and self.words[at - 1] in ("-", "==", "!="):
            return "EDOM"
        if self.is_between_spaces(at):
            return BINARY_SWAPS.get(word, SWAPS.get(word, word))
        return SWAPS.get(word, word)

    def is_action(self, at: int) -> bool:
        """Whether the statement that starts here is a call, an assignment or a jump."""
        word = self.words[at]
        return word in ("*", "++", "--") or bool(
            word.isidentifier() and word not in KEYWORDS
            and AFTER_SUBJECT.fullmatch(self.words[at + 1]))

    def end_of_statement(self, at: int) -> int:
        """Where its semicolon is, or 0 if it has none."""
        while at in self.owners and self.words[at] != ";":
            at = self.partner(at) + 1 if self.words[at] in "([{" else at + 1
        return at if at in self.owners else 0

    def without_lock(self, owner: str, body: range) -> Iterator[Mutant]:
        start, end = self.tokens[body.start].start(), self.tokens[body.stop - 1].end()
        new, enters = ENTER.subn(enter_unlocked, self.text[start:end])
        new, leaves = LEAVE.subn("0", new)
        if enters and leaves:
            yield Mutant(f"{self.path.name} {owner}: «its locking→»", self.path,
                         self.text.count("\n", 0, start) + 1, start, end, new)

    def observers(self) -> Iterator[int]:
        """The tokens of each probe and assertion, and of an `if` that controls one."""
        for at, (owner, _) in self.owners.items():
            call = self.partner(at + 1) + 1 if self.words[at:at + 2] == ["if", "("] else at
            if OBSERVER.fullmatch(owner):
                yield at
            elif OBSERVER.fullmatch(self.words[call]) and self.words[call + 1] == "(":
                yield from range(at, self.partner(call + 1))

    def mutants(self) -> Iterator[Mutant]:
        for owner, body in dict.fromkeys(self.owners.values()):
            yield from self.without_lock(owner, body)
        for at in sorted(self.owners.keys() - set(self.observers())):
            if self.starts_statement(at) and self.is_action(at) and (
                    end := self.end_of_statement(at)):
                yield self.mutant(at, end - 1, "")
            if self.words[at:at + 2] == ["if", "("]:
                for constant in "01":
                    yield self.mutant(at + 2, self.partner(at + 1) - 1, constant)
            if (new := self.replacement(at)) != self.words[at]:
                yield self.mutant(at, at, new)

    def written(self, owner: str, old: str, new: str) -> Iterator[Mutant]:
        """A mutant for each place where `owner` has the text `old`."""
        words = [token[0] for token in TOKEN.finditer(old)]
        for at, (name, _) in self.owners.items():
            if name == owner and self.words[at:at + len(words)] == words:
                yield self.mutant(at, at + len(words) - 1, new)


def generate(source: Source) -> Iterator[Mutant]:
    """Every mutant of a file. Where a function repeats a statement, the names get a number."""
    seen: Counter[str] = Counter()
    for mutant in source.mutants():
        seen[mutant.name] += 1
        count = seen[mutant.name]
        yield mutant._replace(name=mutant.name + (f" #{count}" if count > 1 else ""))
