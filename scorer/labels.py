"""What tables call a scorer's number, and what they must say about it."""

PUBLISHED_LABEL, PROXY_LABEL = "HumanScore", "ProxyScore"
FIRST_PROXY_SHA256 = "999d8ec10fa867471c123f225200dfb6942520650e10f26ec28b1af60e76f349"


def notes_on(label: str | None, sha256: str | None) -> list[str]:
    if label != PROXY_LABEL:
        return []
    note = (
        f"{PROXY_LABEL} is a stand-in, fitted to a written rule and not to people."
        f" It cannot be compared with {PUBLISHED_LABEL}."
    )
    if sha256 == FIRST_PROXY_SHA256:
        note += " This is version 0.1's, which depends on the direction that the robot faces."
    return [note]
