"""Find the book's widgets and the prompts above them, and make each widget as its page does."""

import ast
import re
import symtable
from dataclasses import dataclass

from tests.building import ROOT
from tests.chapters import NOTEBOOKS
from varlen_tutorial.teaching import explorers

WIDGET_CALL = re.compile(r"\b(\w+(?:Explorer|Panel))\(")
DIRECTIVE = re.compile(r"```\{explorer\} (\w+) ([\d ]+)")
INTRODUCTION = re.compile(r"explorer|panel|\btry\b", re.IGNORECASE)
INSTRUCTION = re.compile(
    r"((In|Then|Now|Next)\b[^,]*?,? )?(add|change|choose|click|compare|drag|find|follow|give|look"
    r"|lower|make|move|pad|pick|press|raise|remove|reset|set|shorten|start|step|switch|tick|try"
    r"|turn|type|watch)\b",
    re.IGNORECASE,
)


@dataclass
class Place:
    """One widget in the book."""

    page: str
    widget: str
    text: str  # the prose just above it
    cells: list[str]  # the page's code, ending with the cell that shows it

    def prompts(self):
        """From where the widget is introduced: each bullet, instruction and question."""
        paragraphs = re.split(r"\n\s*\n", self.text)
        start = next((i for i, each in enumerate(paragraphs) if INTRODUCTION.search(each)), 0)
        for paragraph in paragraphs[start:]:
            prose, *bullets = map(plain, re.split(r"^(?:[-*]|\d+\.) ", paragraph, flags=re.M))
            yield from (each for each in sentences(prose) if asks(each))
            for first, *rest in map(sentences, bullets):
                yield from (first, *filter(asks, rest))

    def make(self):
        """Run the widget's cell, after those that it takes its names from."""
        *earlier, last = self.cells
        wanted, chosen = used_names(last), []
        for cell in reversed(earlier):
            if defined := wanted & defined_names(cell):
                wanted = (wanted - defined) | used_names(cell)
                chosen.insert(0, cell)
        *statements, shown = ast.parse(last).body
        names = {"__name__": "__main__"}
        for code in (*chosen, *map(ast.unparse, statements)):
            exec(code, names)
        return eval(ast.unparse(shown), names)


def plain(markdown):
    """The text on one line, without its links' targets."""
    return " ".join(re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", markdown).split())


def sentences(text):
    return re.split(r"(?<=[.?!]) (?=[A-Z`*])", text)


def asks(sentence):
    return sentence.endswith("?") or bool(INSTRUCTION.match(sentence))


def defined_names(cell):
    symbols = symtable.symtable(cell, "cell", "exec").get_symbols()
    return {each.get_name() for each in symbols if each.is_assigned() or each.is_imported()}


def used_names(cell):
    def used(table):
        symbols = table.get_symbols()
        names = {each.get_name() for each in symbols if each.is_global() and each.is_referenced()}
        return names.union(*map(used, table.get_children()))

    return used(symtable.symtable(cell, "cell", "exec"))


def places():
    for stem, notebook in NOTEBOOKS.items():
        text, cells = "", []
        for cell in notebook.cells:
            if cell.cell_type == "markdown":
                text = cell.source
                continue
            cells = [*cells, cell.source]
            for widget in WIDGET_CALL.findall(cell.source):
                yield Place(stem, widget, text, cells)
    for path in sorted(ROOT.glob("book/*.md")):
        source = path.read_text("utf-8")
        for found in DIRECTIVE.finditer(source):
            widget, lengths = found[1], [int(length) for length in found[2].split()]
            text = source[: found.start()].strip().split("\n\n")[-1]
            cells = [f"from {explorers.__name__} import {widget}", f"{widget}({lengths})"]
            yield Place(path.stem, widget, text, cells)
