"""Replaying a stored certificate."""

from dataclasses import replace
from pathlib import Path

from episode_dsl.api.specs import StrPath
from episode_dsl.certificate.document import Certificate, parse_certificate
from episode_dsl.certificate.files import MODEL_FILE, SIGNATURE_FILE
from episode_dsl.certificate.rechecking import Recheck, recheck_certificate
from episode_dsl.model.storage import parse_json, read_text


def recheck(certificate: StrPath, model: StrPath | None = None, *, key: StrPath | None = None) -> Recheck:
    """Replays the proofs of a certificate, or of a signed envelope, against the model file beside it.

    With the path of a public `key`, the signature is verified too. The result is `confirmed`, or has `problems`.
    """
    path = Path(certificate)
    document, is_envelope = load_certificate(path)
    model_path = path.with_name(MODEL_FILE) if model is None else Path(model)
    problem = None
    if key is not None:
        problem = _signature_problem(
            document, path if is_envelope else path.with_name(SIGNATURE_FILE), Path(key)
        )
    if problem:
        return Recheck(document.verdict, (problem,))
    found = recheck_certificate(document, read_text(model_path, "model"), str(model_path))
    return replace(found, signed=key is not None)


def load_certificate(path: Path) -> tuple[Certificate, bool]:
    """The certificate, and whether it came in an envelope."""
    text = read_text(path, "certificate")
    content = parse_json(text, str(path), "certificate")
    if is_envelope := isinstance(content, dict) and "payloadType" in content:
        from episode_dsl.certificate.signing import enclosed_certificate

        text = enclosed_certificate(text, str(path))
    return parse_certificate(text, str(path)), is_envelope


def _signature_problem(certificate: Certificate, envelope: Path, key: Path) -> str | None:
    from episode_dsl.certificate.signing import load_public_key, signature_problem

    public = load_public_key(key)
    if not envelope.exists():
        return f"the certificate is not signed: there is no `{envelope}`"
    return signature_problem(read_text(envelope, "signature"), str(envelope), certificate, public)
