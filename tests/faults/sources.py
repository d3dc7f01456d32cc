"""Three records in each form that a reader takes."""

from tests.correlate.history import at, event
from tests.ingest.exports import encode

NUMBERS = (10, 21, 32)


def text(n):
    return f"select a{n} from s.t"


def _lines(template):
    return "".join(template.format(n=n, text=text(n)) + "\n" for n in NUMBERS).encode()


_ROWS = [
    {"query_id": f"q{n}", "start_time": at(n), "user": "ann", "query_text": text(n)}
    for n in NUMBERS
]
_TRINO = [
    {
        "metadata": {"queryId": f"q{n}", "query": text(n), "queryState": "FINISHED"},
        "context": {"user": "ann"},
        "createTime": at(n),
    }
    for n in NUMBERS
]
_SNOWFLAKE = [
    {"QUERY_ID": f"q{n}", "USER_NAME": "ANN", "START_TIME": at(n), "QUERY_TEXT": text(n)}
    for n in NUMBERS
]

SOURCES = {
    ("sql", "csv"): encode(_ROWS, "csv"),
    ("sql", "jsonl"): encode(_ROWS, "jsonl"),
    ("sql", "json"): encode(_ROWS, "json"),
    ("snowflake", "csv"): encode(_SNOWFLAKE, "csv"),
    ("trino", "jsonl"): encode(_TRINO, "jsonl"),
    ("openlineage", "jsonl"): encode([event(n, "START", str(n), ["t"]) for n in NUMBERS], "jsonl"),
    ("postgres", "text"): _lines("2027-01-02 10:00:{n}.000 UTC [7] ann@db LOG:  statement: {text}"),
    ("postgres", "csv"): _lines(
        '2027-01-02 10:00:{n}.000 UTC,"ann","db",7,"[local]",6b392e8a.7,{n},"idle",,3/0,0,LOG,'
        '00000,"statement: {text}",,,,,,,,,"psql","client backend",,0'
    ),
    ("postgres", "jsonl"): _lines(
        '{{"timestamp":"2027-01-02 10:00:{n}.000 UTC","user":"ann","pid":7,'
        '"error_severity":"LOG","message":"statement: {text}"}}'
    ),
    ("redshift", "text"): _lines(
        "'2027-01-02T10:00:{n}Z UTC [ db=dev user=ann pid=7 userid=100 xid=5 ]' LOG: {text}"
    ),
}
