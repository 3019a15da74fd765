"""Makes mutants from the C++ headers, whose functions lie inside namespaces and classes."""

import re
from collections.abc import Iterator

from generate import Mutant, Source

SCOPE = re.compile(r"(?:\w+ : )*(?:inline )?(?:namespace|class|struct|union)\b"
                   r"(?: \[ \[ \w+ \] \])?([\w :]*)")
FUNCTION = re.compile(r"(operator (?:\( \)|[^(]+?)|(?:\w+ :: )*(?:~ )?\w+) \(")
FIELD = re.compile(r"(?!.*\b(?:using|operator)\b)[^(]* (\w+)")
# A variable that is given no value with `=`, as a guard is.
LOCAL = re.compile(r"(?!(?:if|else|return|throw|delete) )(?:\w+ :: )*(\w+) (?:<[^;]*?> )?"
                   r"(\w+) [({;]")
NO_QUEUE = "dq::detail::core{}"


class CppSource(Source):
    def find_owners(self) -> None:
        self.own_members("", 0, len(self.words))

    def own_members(self, prefix: str, at: int, end: int) -> None:
        """Gives owners to the functions' bodies and the fields' defaults in one scope."""
        begun = at
        while at < end:
            word, head = self.words[at], " ".join(self.words[begun:at])
            last = self.partner(at) if word in "([{" else at
            if word == "#define":
                last = self.end_of_macro(at) - 1
            elif word == "template":
                last = self.end_of_parameters(at + 1)
            elif word == "=" and (field := FIELD.fullmatch(head)):
                last = self.own(prefix + field[1], at + 1, self.words.index(";", at))
            elif word == "{" and (scope := SCOPE.match(head)):
                name = scope[1].split(" : ")[0].replace(" ", "")
                self.own_members("" if "namespace" in head else f"{prefix}{name}::", at + 1, last)
            elif word == "{" and (function := FUNCTION.search(head)):
                self.own(prefix + function[1].replace(" ", ""), at + 1, last)
            # Braces that a comma or a body follows are in a constructor's list.
            in_list = "".join(self.words[last + 1:last + 2]) in (",", "{")
            if word in ("#define", "template") or (self.words[last] in ";}" and not in_list):
                begun = last + 1
            at = last + 1

    def end_of_parameters(self, at: int) -> int:
        """The > that closes the < at `at`."""
        depth = 0
        while depth := depth + {"<": 1, ">": -1, ">>": -2}.get(self.words[at], 0):
            at = self.partner(at) + 1 if self.words[at] == "(" else at + 1
        return at

    def replacement(self, at: int) -> str:
        is_in_type = self.words[at] in ("<", ">", "&&") and not self.is_between_spaces(at)
        return self.words[at] if is_in_type else super().replacement(at)

    def is_action(self, at: int) -> bool:
        if self.words[at] in ("throw", "delete"):
            return True
        while self.words[at + 1] == "::":
            at += 2
        return super().is_action(at)

    def without_lock(self, owner: str, body: range) -> Iterator[Mutant]:
        """Drops each guard that is only made and destroyed, and gives any other lock no queue."""
        for at in filter(self.starts_statement, body):
            local = LOCAL.match(" ".join(self.words[at:body.stop]))
            if local and self.words[at:body.stop].count(local[2]) == 1:
                yield self.mutant(at, self.end_of_statement(at) - 1, "")
            elif local and local[1] == "lock" and local[0].endswith("("):
                bracket = self.words.index("(", at)
                yield self.mutant(bracket + 1, self.partner(bracket) - 1, NO_QUEUE)
