"""The rights that docs/kafka.md lists, on a broker that enforces them, with SCRAM logins."""

from threading import Event

import duckdb
import pytest
from kafka import KafkaAdminClient
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ResourcePattern,
    ResourceType,
    UserScramCredentialUpsertion,
)

from audit.running.consumers import catch_up
from erasure.consumer.publishing import publish
from infra.kafka import Kafka
from ingest.parcels import Label, Parcel
from ingest.streams.clients import BrokerError
from ingest.streams.sink import KafkaSink
from ingest.streams.topics import create_topics, outliving_deadline
from tests.services.streaming import Site, secure, statement
from trail.settings.kafka import EVENT_ROLES, ROLES

SCRAM = "SCRAM-SHA-512"
GROUPS = ("events", "erasure")
RIGHTS = {
    "operator": dict.fromkeys(("CREATE", "DESCRIBE", "DESCRIBE_CONFIGS", "ALTER_CONFIGS"), ROLES),
    "collector": {"WRITE": EVENT_ROLES},
    "consumer": {"READ": [*EVENT_ROLES, "events"], "WRITE": ["dead_letters"]},
    "eraser": {
        "READ": ["erasure_requests", "erasure"],
        "DELETE": ["erasure_requests"],
        "WRITE": ["erasure_results", "dead_letters"],
        "DESCRIBE": [*EVENT_ROLES, "events"],
        "DESCRIBE_CONFIGS": ROLES,
    },
    "sender": {"WRITE": ["erasure_requests"]},
}
BROKER = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",  # The plain listener, by which the test sets things up.
    "sasl.enabled.mechanisms": SCRAM,
    "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
        "org.apache.kafka.common.security.scram.ScramLoginModule required;"
    ),
}


def acl(kafka, user, operation, name):
    resource = (
        ResourcePattern(ResourceType.GROUP, kafka.group(name))
        if name in GROUPS
        else ResourcePattern(ResourceType.TOPIC, kafka.topic(name))
    )
    return ACL(f"User:{user}", "*", ACLOperation[operation], ACLPermissionType.ALLOW, resource)


@pytest.fixture
def settings_of(tmp_path):
    def settings_of(user):
        login = {"mechanism": SCRAM, "user": user, "password": broker.password}
        return site.configure(
            secure(broker, sasl=login),
            topics=False,
            warehouses={"shop": {"kind": "duckdb", "path": "shop.duckdb"}},
            erasure={"subjects": {"person": {"shop.main.people": "login"}}},
        ).settings

    with Kafka(BROKER, secure=True) as broker, Site(tmp_path, broker) as site:
        kafka = settings_of("operator").kafka
        with KafkaAdminClient(bootstrap_servers=broker.address) as admin:
            admin.alter_user_scram_credentials(
                [UserScramCredentialUpsertion(user, SCRAM, broker.password) for user in RIGHTS]
            )
            admin.create_acls(
                [
                    acl(kafka, user, operation, name)
                    for user, rights in RIGHTS.items()
                    for operation, names in rights.items()
                    for name in names
                ]
            )
        yield settings_of


def test_each_part_works_with_its_listed_rights_and_a_refusal_is_named(settings_of, tmp_path):
    with duckdb.connect(tmp_path / "shop.duckdb") as db:
        db.execute("create table people as select 'annika' as login")

    for action in ("created", "kept"):
        assert {topic.action for topic in create_topics(settings_of("operator"))} == {action}
    with KafkaSink(settings_of("collector").kafka) as sink:
        sink.put(Parcel(Label("sql"), [statement(1), b"{}"]))
    publish(settings_of("sender"), ["annika"])
    stored = catch_up(settings_of("consumer"), Event(), "events")
    assert (stored["accepted"], stored["dead_letters"]) == (1, 1)
    assert catch_up(settings_of("eraser"), Event(), "erasures")["open_requests"] == 0
    assert outliving_deadline(settings_of("eraser")) == []

    with duckdb.connect(tmp_path / "shop.duckdb") as db:
        assert db.execute("from people").fetchall() == []
    with pytest.raises(BrokerError, match="hides it from this user"):
        publish(settings_of("collector"), ["annika"])
    with pytest.raises(BrokerError, match="Authorization"):
        catch_up(settings_of("collector"), Event(), "events")
