"""The text that the panel and the exports show for a TAVR model's prediction."""

from dataclasses import asdict

from EviGroundLib.study.aortic_root import TavrPrediction


def format_risk_summary(prediction: TavrPrediction) -> str:
    """Format the risk distribution as one sentence."""
    risks = ", ".join(f"{risk} {probability:.0%}" for risk, probability in prediction.risk.items())
    return f"Risk: {risks}."


def list_disclaimers(prediction: TavrPrediction) -> list[str]:
    """Return a line with the recommendations, and a line for each limitation of the prediction."""
    lines = []
    if prediction.plan:
        lines.append(" ".join(_format_recommendation(name, classes) for name, classes in prediction.plan.items()))
    missing_inputs = [name for name, path in asdict(prediction.inputs).items() if not path]
    if missing_inputs:
        lines.append(f"The model had no {' or '.join(missing_inputs)}.")
    if prediction.is_generated:
        lines.append("The model wrote this report.")
    if prediction.is_synthetic:
        lines.append("Synthetic: a phantom, and a model trained on phantoms.")
    return lines


def _format_recommendation(name: str, probabilities: dict[str, float]) -> str:
    best_class = max(probabilities, key=probabilities.__getitem__)
    return f"{name.capitalize()}: {best_class} ({probabilities[best_class]:.0%})."
