import jax
import jaxlib
import pytest


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Leave a package's record, and no code, where Python looks first."""

    def install(name, version):
        record = tmp_path / f"{name}-{version}.dist-info"
        record.mkdir()
        (record / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
        monkeypatch.syspath_prepend(tmp_path)

    return install


@pytest.mark.parametrize("name", ["jax_cuda12_plugin", "jax-cuda12-pjrt"])
def test_a_plugin_of_another_version_is_named_before_jax_starts(jcs_command, install, monkeypatch, name):
    install(name, "0.7.2")
    monkeypatch.setattr(jax, "local_devices", lambda **_: pytest.fail("JAX was started"))
    error = jcs_command.fails("doctor")
    assert f"{name.replace('_', '-')} 0.7.2" in error
    assert f'pip install "jax[cuda12]=={jax.__version__}"' in error


def test_a_matching_plugin_is_listed_and_jcs_scan_is_followed(jcs_command, install, monkeypatch):
    install("jax_cuda13_plugin", f"{jaxlib.__version__}+local")
    monkeypatch.setenv("JCS_SCAN", "reference")
    printed = jcs_command("doctor")
    assert "jax-cuda13-plugin" in printed and "Selective scan: reference" in printed


def test_a_bad_jcs_scan_is_named(jcs_command, monkeypatch):
    monkeypatch.setenv("JCS_SCAN", "fast")
    assert "unknown JCS_SCAN 'fast': use auto" in jcs_command.fails("doctor")
