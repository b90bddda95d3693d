"""Who may be sent a registry's password without HTTPS."""

import pytest

from provision.environments.payloads.image_registry import ImageRepository, resolve


@pytest.mark.parametrize(("switch", "is_sent"), [("1", True), ("true", True), ("false", False), ("0", False)])
def test_only_a_switch_that_is_on_lets_it_go_in_the_clear(monkeypatch, switch, is_sent):
    def answer(_, url, authorization):
        if url.startswith("https:"):
            raise OSError("no TLS")
        return b"{}"

    monkeypatch.setattr(ImageRepository, "_get", answer)
    variables = {"APPTAINER_DOCKER_PASSWORD": "hush", "APPTAINER_NOHTTPS": switch}
    repository = ImageRepository("docker://10.88.0.9:5000/lab/image", variables)
    assert (resolve(repository)["is_anonymous"], repository.withholds_login) == (not is_sent, not is_sent)
