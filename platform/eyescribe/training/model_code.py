"""A hash of the code and the files that decide what a recipe learns.

`compare` reuses a run only while it is the same. Comments, new recipe keys and other models' code
do not change it.
"""

import ast
import hashlib
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from pkgutil import iter_modules

from eyescribe.recipes.schema import Recipe
from eyescribe_data import statements
from eyescribe_models.registry import module_of

SHARED = ["eyescribe_data.text", "eyescribe.data.encoding", "eyescribe.inference.predictor"]
SHARED += [f"eyescribe.training.{name}" for name in ("prepare", "batches", "tasks", "loop")]
SHARED += ["eyescribe.inference.labellers"]
OF_FINDINGS = ["eyescribe.scoring.calibration", "eyescribe.scoring.findings"]
OF_FINDINGS += ["eyescribe.training.triage", "eyescribe_models.screen", "eyescribe_data.spoiling"]
OF_FINDINGS += [
    f"eyescribe_data.findings.{name}" for name in ("reader", "status", "sides", "labels", "wording")
]
OF_STATEMENTS = ["eyescribe.inference.statements", "eyescribe.scoring.skill"]
OF_STATEMENTS += [
    f"eyescribe_data.statements.{module.name}" for module in iter_modules(statements.__path__)
]
LISTS = {"eyescribe_models", "eyescribe_models.config", "eyescribe_models.registry"}
"""These only name settings and models."""


def model_code(recipe: Recipe) -> str:
    models = [recipe.model, recipe.for_keywords().model] if recipe.has_keywords else [recipe.model]
    modules = [*SHARED, *OF_FINDINGS * recipe.reads_findings, *map(module_of, models)]
    modules += OF_STATEMENTS * recipe.composes
    digest = hashlib.sha256()
    for module in modules:  # the list grows by the model modules that each one imports
        code, imported = _read(module)
        digest.update(code.encode())
        modules += [name for name in imported if name not in modules and name not in LISTS]
    for name in filter(
        None, (recipe.encoder.weights, recipe.text.vectors, recipe.findings.template)
    ):
        for file in sorted(Path(name).glob("*.*")) or [Path(name)]:  # it may be a model's folder
            digest.update(_file_digest(file, file.is_file() and file.stat().st_mtime_ns))
    return digest.hexdigest()[:16]


@cache
def _read(module: str) -> tuple[str, list[str]]:
    spec = find_spec(module)
    tree = ast.parse(Path((spec and spec.origin) or "").read_bytes())
    imported = {node.module or "" for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    code = ast.unparse(_WithoutDocstrings().visit(tree))
    return code, sorted(name for name in imported if name.startswith("eyescribe_models"))


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else node


@cache
def _file_digest(path: Path, modified: int) -> bytes:
    if not modified:  # an --init model brings its encoder, and the file may be gone
        return b""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
