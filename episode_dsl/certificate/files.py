"""The names of the files that a check writes to its folder."""

MODEL_FILE = "model.json"
CERTIFICATE_FILE = "certificate.json"
PREDICTIONS_FILE = "predictions.json"
SIGNATURE_FILE = "certificate.dsse.json"
