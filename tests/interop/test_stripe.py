"""Stripe's own SDK accepts the stand-in's replies and signatures."""

import inspect
import json
import re
from typing import get_args

import pytest
import stripe
from local_stack import ROOT, stripe_standin


@pytest.fixture
def standin(programs):
    with stripe_standin(programs) as standin:
        yield standin


@pytest.fixture
def client(standin):
    return connect(standin, standin.key)


def connect(standin, key):
    return stripe.StripeClient(key, base_addresses={"api": standin.url}, max_network_retries=0)


@pytest.fixture
def webhooks(standin, client):
    """The events of every kind of change that the stand-in can make."""
    card, debit, bounced, manual, abandoned, free = (
        standin("checkout", f"order-{at}", cents) for at, cents in enumerate([4200] * 5 + [0])
    )
    commands = [
        ("decline", card),
        ("pay", card),
        ("refund", card, 100),
        ("debit", debit),
        ("collect", debit, 4200),
        *[("dispute", debit, status) for status in ("needs_response", "under_review", "won")],
        ("debit", bounced),
        ("bounce", bounced),
        ("authorise", manual),
        ("decline", abandoned),
        ("expire", abandoned),
        ("pay", free),
    ]
    sent = [webhook for command in commands for webhook in standin(*command)]
    return sent + standin("fail_refund", client.v1.refunds.list().data[0].id)


def assert_declared(resource):
    """The SDK reads any JSON, so hold each field and status against its class's annotations."""
    declared = inspect.get_annotations(type(resource))
    for name, value in resource.to_dict().items():
        assert name in declared, f"{type(resource).__name__} has no {name}"
        assert value is not None or type(None) in get_args(declared[name]), name
        if isinstance(value, str) and "Literal" in str(declared[name]):
            assert repr(value) in str(declared[name]), f"{name} cannot be {value}"


def test_snapshot_events_verify_and_hold_only_what_the_sdk_declares(standin, client, webhooks):
    kinds = set()
    for webhook in webhooks:
        event = client.construct_event(webhook["body"], webhook["signature"], standin.secret)
        assert_declared(event)
        assert_declared(event.data.object)
        kinds.add(type(event.data.object).__name__)
        with pytest.raises(stripe.SignatureVerificationError):
            client.construct_event(webhook["body"] + " ", webhook["signature"], standin.secret)
    assert kinds == {"Session", "PaymentIntent", "Charge", "Refund", "Dispute"}


def test_thin_events_verify_and_lead_to_their_object(standin, client, webhooks):
    for webhook in webhooks:
        [thin] = standin("thin", webhook["body"])
        event = client.parse_event_notification(thin["body"], thin["signature"], standin.secret)
        assert type(event).__name__.startswith("V1"), event.type
        fetched = event.fetch_related_object()
        assert fetched.id == json.loads(webhook["body"])["data"]["object"]["id"]
        assert_declared(fetched)


def test_the_events_list_pages_newest_first_and_filters(client, webhooks):
    sent = [json.loads(webhook["body"]) for webhook in reversed(webhooks)]
    window = {"created": {"gte": sent[-1]["created"]}, "limit": 7}
    assert [event.to_dict() for event in client.v1.events.list(window).auto_paging_iter()] == sent
    refunds = client.v1.events.list({"types": ["refund.created", "refund.failed"]})
    assert [event.type for event in refunds] == ["refund.failed", "refund.created"]


def test_paylatch_lists_only_event_types_that_exist():
    source = (ROOT / "shared/src/providers/stripe/listing.rs").read_text()
    listed = re.findall(r'^    "([a-z_.]+)",$', source, re.MULTILINE)
    assert len(listed) == 20
    known = str(inspect.get_annotations(stripe.Event)["type"])
    assert [kind for kind in listed if repr(kind) not in known] == []


def test_the_reads_that_paylatch_makes(standin, client):
    session = standin("checkout", "order-1", 4200)
    for command in [("pay", session), ("refund", session, 100), ("dispute", session, "lost")]:
        standin(*command)
    standin("pay", standin("checkout", "order-2", 100))
    of_intent = {"payment_intent": client.v1.checkout.sessions.retrieve(session).payment_intent}
    expanded = {"expand": ["latest_charge"]}
    charge = client.v1.payment_intents.retrieve(of_intent["payment_intent"], expanded).latest_charge
    assert isinstance(charge, stripe.Charge)
    assert (charge.amount_refunded, charge.disputed) == (100, True)
    assert [found.id for found in client.v1.checkout.sessions.list(of_intent)] == [session]
    assert [refund.amount for refund in client.v1.refunds.list(of_intent)] == [100]
    assert [dispute.status for dispute in client.v1.disputes.list(of_intent)] == ["lost"]


def test_a_connected_account_is_seen_only_through_its_header(standin, client):
    webhook = standin("connect_and_pay", "acct_1", "order-1", 4200)[-1]
    event = client.construct_event(webhook["body"], webhook["signature"], standin.secret)
    assert event.account == "acct_1"
    assert client.v1.events.list().data == []
    assert client.v1.events.list(options={"stripe_account": "acct_1"}).data[0].id == event.id


def test_errors_become_the_sdks_exceptions(standin, client):
    standin("rate_limit_once")
    with pytest.raises(stripe.RateLimitError):
        client.v1.events.list()
    with pytest.raises(stripe.AuthenticationError):
        connect(standin, "sk_test_wrong").v1.events.list()
    with pytest.raises(stripe.InvalidRequestError) as missing:
        client.v1.payment_intents.retrieve("pi_missing")
    assert missing.value.code == "resource_missing"
