"""A Markdown extension that converts the formulas of `pymdownx.arithmatex` to MathML, which needs no script."""

import html
import re

from latex2mathml.converter import convert
from markdown import Extension, Markdown
from markdown.postprocessors import Postprocessor

_FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


class FormulaPostprocessor(Postprocessor):
    def run(self, text: str) -> str:
        return _FORMULA.sub(_convert_formula, text)


class FormulaExtension(Extension):
    def extendMarkdown(self, md: Markdown) -> None:
        # The lowest priority runs last, when raw HTML and entities have been restored.
        md.postprocessors.register(FormulaPostprocessor(md), "formulas", 0)


makeExtension = FormulaExtension
"""The entry point by which Python-Markdown loads an extension from a module name."""


def _convert_formula(match: re.Match[str]) -> str:
    """Return the formula as MathML. An unknown command raises `ValueError`, which fails the build in any builder."""
    tag = match[1]
    latex = html.unescape(match[2])
    mathml = convert(latex, display="block" if tag == "div" else "inline")
    if unknown_command := re.search(r"\\[a-zA-Z]+", mathml):
        raise ValueError(f"unknown LaTeX command {unknown_command[0]} in the formula {latex}")
    return f'<{tag} class="formula">{mathml}</{tag}>'
