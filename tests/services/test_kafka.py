"""Topics, the sink and the event consumer, on Apache Kafka."""

import json
import threading
from threading import Event

import pytest
from kafka import TopicPartition
from kafka.admin import ConfigResource

from audit import Trail
from ingest.batch import ReadOptions
from ingest.parcels import Label, Parcel, parcels_of
from ingest.readers import reader
from ingest.streams.clients import BrokerError
from ingest.streams.events import Consumed, consume_events
from ingest.streams.sink import KafkaSink
from ingest.streams.topics import create_topics, outliving_deadline
from tests.services.streaming import Site, secure, statement
from tests.waiting import eventually
from trail.facts import REJECTED, STATEMENTS
from trail.store import Store

SQL = Label("sql")
DAY_MS = 24 * 3600 * 1000


@pytest.fixture
def site(tmp_path, kafka):
    with Site(tmp_path, kafka) as site:
        yield site


def consume(site):
    return consume_events(site.settings, Event(), once=True)


def put(site, *parcels):
    with KafkaSink(site.settings.kafka) as sink:
        return sink.put(*parcels)


def stored(site, table=STATEMENTS):
    return Store(site.settings.store).read(table)


def test_topics_forget_before_the_deadline_and_change_only_when_told(site):
    site.configure(topics=False, erasure={"deadline": "10d"})
    theirs = site.settings.kafka.topic("openlineage")
    with site.admin() as admin:
        forever = {"configs": {"retention.ms": "-1"}}
        admin.create_topics({theirs: forever}, wait_for_metadata=True)

    done = site.audit("topics", "--format", "json")

    actions = {row["topic"]: row["action"] for row in json.loads(done.stdout)}
    assert (done.returncode, actions.pop(theirs)) == (1, "to change")
    assert list(actions.values()) == ["created"] * 5
    assert outliving_deadline(site.settings) == [theirs]
    create_topics(site.settings, change=True)
    eventually(lambda: not outliving_deadline(site.settings))
    assert {topic.action for topic in create_topics(site.settings)} == {"kept"}
    with site.admin() as admin:
        config = admin.describe_configs([ConfigResource("topic", theirs)])["topic"][theirs]
    assert int(config["retention.ms"]["value"]) == 5 * DAY_MS


def test_a_missing_topic_is_named_and_not_made_without_a_retention(site):
    site.configure(topics=False)
    with pytest.raises(BrokerError, match=r"no topic .*query-history.*`audit topics`"):
        put(site, Parcel(SQL, [statement(1)]))
    with pytest.raises(BrokerError, match="`audit topics`"):
        consume(site)
    with site.admin() as admin:
        assert not [topic for topic in admin.list_topics() if topic.startswith(site.prefix)]


def test_the_recorded_incident_gives_the_same_answers_as_from_files(site, shared, tmp_path):
    site.configure()
    incident, files = shared / "incident", Trail(store=tmp_path / "from-files")
    sources = [("postgres", incident / "postgres" / "postgresql.csv")]
    sources += [("dbt", file) for file in sorted(incident.glob("dbt/*/*.json"))]
    events = incident / "openlineage.jsonl"
    for kind, path in [*sources, ("openlineage", events)]:
        files.ingest(kind, path)

    put(
        site,
        *(
            parcel
            for kind, path in sources
            for batch in reader(kind)(path, ReadOptions())
            for parcel in parcels_of(kind, batch, path)
        ),
    )
    site.send("openlineage", *events.read_bytes().splitlines())

    assert consume(site).dead_letters == 0
    assert site.read("run_metadata")
    for question in ("who_read", "who_wrote"):
        expected = getattr(files, question)("marts.dim_actors")
        assert expected.height
        assert getattr(site.trail, question)("marts.dim_actors").equals(expected)


def test_unreadable_messages_go_to_the_dead_letters_and_the_stream_goes_on(site):
    site.configure({"partitions": 1})
    no_user = b'{"query_id": "9", "query_text": "alter user u password \'hunter2\'"}'
    good = [statement(1), statement(1), statement(2)]
    site.send("query_history", b"\xff\x00garbage", None, no_user, *good, label=SQL.encode())
    site.send("query_history", statement(3))
    site.send("query_history", statement(4), label=b'{"kind": "oracle"}')
    site.send("openlineage", b"[1]")

    done = site.audit("consume", "--once", "--format", "json")

    [counts] = json.loads(done.stdout)
    assert (done.returncode, counts["accepted"], counts["dead_letters"]) == (1, 2, 6)
    assert sorted(stored(site)["query_id"]) == ["q1", "q2"]
    letters = {
        each.key.decode().removeprefix(f"{site.prefix}."): each
        for each in site.read("dead_letters")
    }
    for place, cause in {
        "query-history/0/0": b"not valid",
        "query-history/0/1": b"empty",
        "query-history/0/2": b"no user",
        "query-history/0/6": b"no audit-label",
        "query-history/0/7": b"oracle",
        "openlineage/0/0": b"JSON",
    }.items():
        assert cause in dict(letters[place].headers)["audit-cause"]
    assert letters["query-history/0/0"].value == b"\xff\x00garbage"
    assert letters["query-history/0/1"].value is None
    assert b"alter user" in letters["query-history/0/2"].value
    assert b"hunter2" not in letters["query-history/0/2"].value
    assert site.trail.status()["rejected"].sum() == 6
    assert consume(site) == Consumed()


def test_another_programs_history_is_read_in_any_compression_unless_aborted(site):
    site.configure({"unlabelled_history": {"kind": "sql", "dialect": "mysql"}})
    topic = site.settings.kafka.topic("query_history")
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        with site.producer(compression_type=codec) as producer:
            producer.send(topic, statement(codec, "select `email` from people" + " " * 999)).get(60)
    with site.producer(transactional_id=site.prefix) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(topic, statement("aborted")).get(60)
        producer.abort_transaction()

    assert consume(site) == Consumed(accepted=4)
    assert site.trail.who_read("people").height == 4


def test_secrets_do_not_reach_the_topic(site):
    site.configure()
    put(site, Parcel(SQL, [statement(1, "create user u password 'hunter2'")]))
    [message] = site.read("query_history")
    assert json.loads(message.value)["query_text"] == "create user u password '***'"


def test_a_record_too_large_for_the_topic_is_reported_and_the_rest_are_sent(site):
    site.configure({"max_message_mb": 4})
    large, huge = (statement(mb, "select 1 -- " + "x" * (mb << 20)) for mb in (3, 5))

    receipt = put(site, Parcel(SQL, [large, huge, statement(1)]))

    assert (receipt.accepted, [each.record for each in receipt.unreadable]) == (2, [1])
    assert consume(site).accepted == 2
    assert "kafka.max_message_mb" in stored(site, REJECTED)["cause"].item()


def test_messages_that_expired_unread_are_reported(site):
    site.configure({"partitions": 1})
    put(site, Parcel(SQL, [statement(number) for number in range(5)]))
    with site.admin() as admin:
        admin.delete_records({TopicPartition(site.settings.kafka.topic("query_history"), 0): 3})

    assert consume(site) == Consumed(accepted=2, expired=3)
    assert "offsets 0 to 2 were deleted" in stored(site, REJECTED)["cause"].item()
    assert consume(site) == Consumed()


def test_tls_and_sasl_come_from_the_settings(site, kafka):
    site.configure(secure(kafka))
    put(site, Parcel(SQL, [statement(1)]))
    assert consume(site).accepted == 1


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"password": "wrong-one"}, "(?i)authentication"), ({"tls": True}, "certificate verify")],
)
def test_a_refused_connection_names_its_cause_and_leaves_no_thread(site, kafka, changes, cause):
    site.configure(secure(kafka, **changes), topics=False)
    threads = set(threading.enumerate())
    with pytest.raises(BrokerError, match=cause) as raised:
        create_topics(site.settings)
    assert "wrong-one" not in str(raised.value)
    eventually(lambda: set(threading.enumerate()) <= threads)


def test_a_catalog_outage_shows_in_status_and_loses_nothing(site, postgres, s3):
    database = f"catalog_{site.prefix}"
    with postgres.connect() as admin:
        admin.execute(f"create database {database}")
        storage = {"catalog": postgres.url(database), "properties": s3.properties}
        site.configure(storage=storage | {"warehouse": f"s3://{s3.new_bucket()}"})
        site.start("consume", "--only", "events")
        put(site, Parcel(SQL, [statement(1)]))
        eventually(lambda: site.committed("events") == 1)

        admin.execute(f"alter database {database} allow_connections false")
        admin.execute(
            "select pg_terminate_backend(pid) from pg_stat_activity where datname = %s", [database]
        )
        put(site, Parcel(SQL, [statement(2), statement(3)]))
        assert "catalog" in eventually(lambda: site.is_in("consume", "retrying")).error
        said = site.audit("status")
        assert "not currently accepting connections" in said.stderr
        assert "RETRYING" in said.stderr
        assert site.committed("events") == 1
        admin.execute(f"alter database {database} allow_connections true")

    eventually(lambda: site.committed("events") == 3)
    assert sorted(site.trail.who_read("people")["query_id"]) == ["q1", "q2", "q3"]
    eventually(lambda: site.is_in("consume", "ok"))
