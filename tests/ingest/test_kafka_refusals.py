import logging

import pytest
from kafka.errors import KafkaTimeoutError

from ingest.streams.clients import BrokerError, _connect
from trail.settings.kafka import KafkaSettings

LATE = "[Error 7] RequestTimedOutError: Request timed out after 129 ms"


@pytest.mark.parametrize(
    ("failures", "cause"),
    [(["Authentication failed", LATE], "Authentication failed"), ([LATE], "timed out")],
)
def test_a_last_try_that_is_cut_short_does_not_hide_the_cause(failures, cause):
    def client(**_):
        for failure in failures:
            line = "Bootstrap connection to bootstrap-0 failed: %s (backoff 0.05 secs)"
            logging.getLogger("kafka.net.manager").warning(line, failure)
        raise KafkaTimeoutError("Unable to bootstrap")

    with pytest.raises(BrokerError, match=cause):
        _connect(client, KafkaSettings(servers=["127.0.0.1:1"]))
