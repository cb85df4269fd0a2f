"""Plain names for the metrics, shared by the terminal and the report."""

METRIC_NAMES = {
    "map_at_r": "MAP@R",
    "one_shot": "One-shot accuracy",
    "roc_auc": "ROC AUC",
    "eer": "Equal error rate",
    "best_accuracy": "Accuracy at the best threshold",
    "accuracy": "Accuracy at even odds",
    "true_accepts": "Same pairs called same",
    "false_accepts": "Different pairs called same",
    "false_rejects": "Same pairs called different",
    "calibration_error": "Calibration error",
    "check_roc_auc": "Check: ROC AUC",
    "check_eer": "Check: equal error rate",
    "check_true_accepts": "Genuine called consistent",
    "check_false_accepts": "Fakes called consistent",
    "check_false_rejects": "Genuine called suspect",
}


def format_metric_name(key: str) -> str:
    if key in METRIC_NAMES:
        return METRIC_NAMES[key]
    stem, number = key.rsplit("_", 1)
    if stem == "recall_at":
        return f"R@{number}"
    return f"True accepts at {100 * float(number):g}% false"
