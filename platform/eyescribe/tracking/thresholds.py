"""The keyword predictor's precision, recall and F1 over τ, as a plot."""

from mlflow import MlflowClient

from eyescribe.training.job import Validation

CURVES = {"precision": "Precision", "recall": "Recall", "micro_f1": "F1"}


def log_threshold_plot(client: MlflowClient, run_id: str, validation: Validation) -> None:
    from matplotlib.figure import Figure  # a second to import, and most runs have no plot

    figure = Figure(figsize=(6, 4), dpi=120, layout="constrained")
    axes, curve = figure.subplots(), validation.by_threshold
    for key, label in CURVES.items():
        axes.plot(list(curve), [scores[key] for scores in curve.values()], ".-", label=label)
    axes.set(xlim=(0, 1), ylim=(0, 1.02), xlabel="Threshold τ", ylabel="Micro average")
    axes.set_title("Predicted keywords on the validation split")
    axes.grid(alpha=0.3)
    axes.legend()
    client.log_figure(run_id, figure, "thresholds.png")
