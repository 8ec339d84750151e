"""libFuzzer on the service's decoder, and the engine on every input that the decoder accepts."""

from programs import run


def test_no_request_breaks_the_service():
    options = ["-seed=1", "-max_total_time=15", "-max_len=600", "-timeout=20"]
    output = run("build/fuzz_protocol", *options, "-artifact_prefix=build/")
    assert "\nDone " in output and "ERROR" not in output
