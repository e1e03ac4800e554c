"""A trained TAVR-VLM as an `AorticRootModel`."""

from pathlib import Path

from EviGroundLib.datasets.tavr_cohort import read_clinical_values
from EviGroundLib.errors import InputError
from EviGroundLib.imaging import Mask, Volume
from EviGroundLib.language.reading import parse_report
from EviGroundLib.models.layout import hash_weights
from EviGroundLib.models.tavr_vlm.config import TavrConfig
from EviGroundLib.models.tavr_vlm.inference import TavrPredictor, read_tavr_checkpoint
from EviGroundLib.models.tavr_vlm.preprocessing import preprocess_inputs, resample_token_mask, threshold_at_half_maximum
from EviGroundLib.study.aortic_root import SUPPORT_MASK_ID, AorticRootInputs, EntityAttentionMap, TavrPrediction


class TavrAdapter:
    """Runs the model in `directory` on one patient, and returns its maps on the scan's grid."""

    def __init__(self, directory: Path) -> None:
        checkpoint = read_tavr_checkpoint(directory)
        config = checkpoint.parse_config(TavrConfig)
        if not config.generates_reports:
            raise InputError(f"{directory} holds the {config.variant} baseline, which is only for 'evaluate'.")
        self._predictor = TavrPredictor(checkpoint)
        self.version = hash_weights(directory)

    def examine(
        self, scan: Volume, report: str | None, inputs: AorticRootInputs, ct: Path | None
    ) -> tuple[TavrPrediction, dict[str, Mask]]:
        """Return the prediction and its masks by ID. `ct` identifies the patient's row in a cohort table."""
        config = self._predictor.config
        if inputs.table and not config.clinical_columns:
            raise InputError(f"The model was trained without a table, so it cannot use {inputs.table}.")
        arrays = preprocess_inputs(scan, Path(inputs.echo) if inputs.echo else None, config)
        clinical_values = read_clinical_values(Path(inputs.table), config.clinical_columns, ct) if inputs.table else {}
        (output,) = self._predictor.predict_batch([arrays], [clinical_values], report)
        if not any(character.isalpha() for character in output.report):
            raise InputError("The model wrote no report for this scan; it may need more training.")

        masks = {SUPPORT_MASK_ID: resample_token_mask(output.support_mask, scan.grid, config)}
        attention_maps: list[EntityAttentionMap] = []
        for sentence, sentence_start in parse_report(output.report):
            for entity, attention in output.entity_maps:
                offset = entity.spans[0].start - sentence_start
                if 0 <= offset < len(sentence.text):
                    mask_id = f"W{len(attention_maps) + 1}"
                    attention_maps.append(EntityAttentionMap(id=mask_id, sentence=sentence.text, start=offset))
                    masks[mask_id] = resample_token_mask(threshold_at_half_maximum(attention), scan.grid, config)
        prediction = TavrPrediction(
            risk=output.risk,
            plan=output.plan,
            is_synthetic=config.is_synthetic,
            inputs=inputs,
            report=output.report,
            is_generated=report is None,
            attention_maps=tuple(attention_maps),
        )
        return prediction, masks
