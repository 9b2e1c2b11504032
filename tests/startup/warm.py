"""What the fork server does once, so that no command of the tests has to."""

import tempfile
from pathlib import Path
from pkgutil import resolve_name

from eyescribe.recipes.loading import load_recipe
from eyescribe.tracking.flavor import start_model_folder
from eyescribe.training.model_code import model_code
from eyescribe_data.findings.lexicon import load_lexicon
from eyescribe_data.text import Tokenizer

MODULES = """pytest timm torch._dynamo matplotlib.figure joblib alembic.command alembic.config
scipy.stats scipy.optimize scipy.ndimage sqlalchemy.dialects.sqlite pandas openpyxl pydicom
mlflow.store.tracking.sqlalchemy_store mlflow.store.model_registry.sqlalchemy_store
eyescribe.cli eyescribe.api.cross_validation eyescribe.api.models eyescribe.api.training
eyescribe.api.importing eyescribe.training.run eyescribe.evaluation.evaluate"""

for module in MODULES.split():
    resolve_name(module)
Tokenizer("zh", ()).split("玻璃体")
for language in ("en", "zh"):
    load_lexicon(None).reader(language)
for recipe in ("best-cpu", "cmn-cpu"):
    model_code(load_recipe(recipe))
with tempfile.TemporaryDirectory() as folder:
    start_model_folder(Path(folder, "model"))  # MLflow lists every installed package once
