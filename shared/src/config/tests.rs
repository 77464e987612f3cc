use super::*;

const VALID: &str = r#"mode = "live"

[sources.usdc]
provider = "stableops"
secrets = [
    "env:HOOK_SECRET",
    "ssm:/paylatch/previous",
]
api_key = "env:STABLEOPS_KEY"
order_from = "metadata.order_id"
api_url = "http://127.0.0.1:9000/"
require_registration = true
tolerance = { USDC = "0.01" }
since = 2027-01-01T01:00:00+01:00

[fulfill]
url = "https://shop.example/fulfill"
secret = "env:SHOP_SECRET"
idempotent = false
timeout = "500ms"
concurrency = 3

[notify]
lambda = "arn:aws:lambda:eu-west-1:000000000000:function:notify"

[api]
tokens = ["env:API_TOKEN"]
"#;

/// The file as Unix editors and Windows ones save it.
fn spellings(text: &str) -> [String; 3] {
    let crlf = text.replace('\n', "\r\n");
    [text.into(), format!("\u{feff}{crlf}"), crlf]
}

/// Replaces some of the valid file's text, and returns the error, the same in every spelling.
fn error_after(old: &str, new: &str) -> ConfigError {
    assert_eq!(VALID.matches(old).count(), 1, "{old:?} must name one place");
    let [plain, others @ ..] = spellings(&VALID.replace(old, new)).map(|text| {
        text.parse::<Config>().err().unwrap_or_else(|| panic!("{new:?} for {old:?} was accepted"))
    });
    others.iter().for_each(|other| assert_eq!(*other, plain));
    plain
}

/// Each case is the old text, the new text, the line to blame, and words that give the fix.
fn check(cases: &[(&str, &str, usize, &str)]) {
    for (old, new, line, fix) in cases {
        let error = error_after(old, new);
        assert!(error.line == *line && error.problem.contains(fix), "{new:?} for {old:?}: {error}");
    }
}

#[test]
fn every_setting_is_read_with_or_without_bom_and_crlf() {
    for text in spellings(VALID) {
        let config: Config = text.parse().unwrap();
        let source = config.source("usdc").unwrap();
        assert_eq!((config.mode, source.kind.name), (Mode::Live, "stableops"));
        assert_eq!(
            (&*source.api_url, source.require_registration),
            ("http://127.0.0.1:9000", true)
        );
        assert_eq!(source.tolerance, [("USDC".parse().unwrap(), "0.01".parse().unwrap())].into());
        assert_eq!(source.since.unwrap().to_string(), "2027-01-01T00:00:00Z");
        let Target { destination, idempotent, timeout, concurrency } =
            config.fulfill.as_ref().unwrap();
        assert_eq!(destination.address(), "https://shop.example/fulfill");
        assert_eq!((*idempotent, timeout.as_millis(), *concurrency), (false, 500, 3));
        let notify = config.notify.as_ref().unwrap();
        assert!(notify.idempotent && notify.destination.address().ends_with(":function:notify"));
        let secrets: Vec<_> = config.secret_refs().map(ToString::to_string).collect();
        assert_eq!(
            secrets.join(" "),
            "env:HOOK_SECRET ssm:/paylatch/previous env:STABLEOPS_KEY env:SHOP_SECRET env:API_TOKEN"
        );
    }
}

#[test]
fn a_misspelt_key_is_named_with_the_right_ones() {
    check(&[
        ("mode =", "mdoe =", 1, "`mdoe` is unknown; use one of mode"),
        ("[sources.usdc]", "[source.usdc]", 3, "`source` is unknown; use one of mode, sources"),
        ("provider =", "provder =", 4, "`sources.usdc.provder` is unknown; use one of provider"),
        ("order_from =", "order-from =", 10, "order_from"),
        ("require_registration = true", "recipient = 'acct_1'", 12, "recipient` is unknown"),
        ("[fulfill]", "[fulfil]", 16, "fulfill"),
        ("idempotent =", "idempotant =", 19, "idempotent"),
        ("[notify]", "[notify]\nidempotent = true", 24, "`notify.idempotent` is unknown"),
        ("tokens =", "token =", 27, "use one of tokens"),
    ]);
}

#[test]
fn a_missing_key_is_reported_at_its_table_with_what_to_add() {
    check(&[
        ("mode =", "# ", 1, "add mode = \"test\" or mode = \"live\""),
        ("provider =", "# ", 3, "add provider = \"stableops\""),
        ("api_key =", "# ", 3, "add api_key = \"env:"),
        ("order_from =", "# ", 3, "add order_from = \"metadata.order_id\""),
        ("url = \"https", "# ", 16, "add url, lambda or queue"),
        ("secret =", "# ", 16, "add secret = \"env:"),
        ("idempotent =", "# ", 16, "add idempotent = true if the shop ignores a repeat"),
        ("tokens =", "# ", 26, "add tokens = [\"env:"),
    ]);
}

#[test]
fn a_wrong_value_is_reported_at_its_line_with_a_right_one() {
    check(&[
        ("\"live\"", "\"production\"", 1, "must be \"test\" or \"live\""),
        ("\"live\"", "live", 1, "not TOML"),
        ("sources.usdc", "sources.\"us/dc\"", 3, "letters, digits, - and _"),
        ("\"stableops\"", "\"paypal\"", 4, "must be \"stableops\""),
        ("ssm:/paylatch/previous", "file:previous", 7, "\"env:NAME\""),
        ("\"metadata.order_id\"", "\"$.metadata.order_id\"", 10, "keys joined by dots"),
        ("= true", "= \"true\"", 12, "true or false, without quotes"),
        ("\"0.01\"", "0.01", 13, "in quotes"),
        ("\"0.01\"", "\"0,01\"", 13, "such as \"25.00\""),
        ("\"0.01\"", "\"-1\"", 13, "must not be negative"),
        ("USDC =", "UDSC =", 13, "ISO 4217 code"),
        ("T01:00:00+01:00", "", 14, "with an offset"),
        ("+01:00", "", 14, "with an offset"),
        ("\"500ms\"", "10", 20, "such as \"10s\""),
        ("500ms", "61s", 20, "at most 60 s"),
        ("500ms", "0s", 20, "such as \"10s\""),
        ("= 3", "= 0", 21, "from 1 to 1000"),
        ("= 3", "= 3\nconcurrency = 4", 22, "duplicate key"),
        ("[\"env:API_TOKEN\"]", "[]", 27, "at least one"),
    ]);
}

#[test]
fn an_unsafe_target_is_refused() {
    let url = "url = \"https://shop.example/fulfill\"\nsecret = \"env:SHOP_SECRET\"";
    let lambda = "lambda = \"arn:aws:lambda:eu-west-1:000000000000:function:notify\"";
    check(&[
        ("127.0.0.1", "127.0.0.1.example", 11, "must use https in live mode"),
        ("https://shop", "http://shop", 17, "must use https in live mode"),
        ("https://shop", "shop", 17, "must be a full URL"),
        ("shop.example", "shop.example:99999", 17, "port from 0 to 65535"),
        (url, "queue = 'https://queue.example/1/q'\n", 19, "must be true for a queue"),
        ("timeout = \"500ms\"", lambda, 20, "cannot stand beside `url`; keep one"),
        (lambda, url, 23, "must not be the same target as [fulfill]"),
        (lambda, "lambda = 'notify'", 24, "must be an ARN"),
        ("[notify]", "[notify]\nsecret = 'env:S'", 24, "is for `url` only; remove it"),
    ]);
}

#[test]
fn no_error_repeats_a_secret_that_was_pasted_in() {
    const PASTED: &str = "sk_live_pasted+in=";
    let places = [
        ("\"live\"", "\"{}\""),
        ("\"stableops\"", "\"{}\""),
        ("\"env:HOOK_SECRET\"", "\"{}\""),
        ("\"env:STABLEOPS_KEY\"", "\"{}\""),
        ("\"env:STABLEOPS_KEY\"", "\"env:{}\""),
        ("\"env:STABLEOPS_KEY\"", "{}"),
        ("\"env:STABLEOPS_KEY\"", "\"{}"),
        ("\"env:SHOP_SECRET\"", "[\"{}\"]"),
        ("\"env:API_TOKEN\"", "\"{}\""),
        ("shop.example", "user:{}@shop.example"),
        ("https://shop.example/", "http://shop.example/?token={}"),
    ];
    for (old, new) in places {
        let error = error_after(old, &new.replace("{}", PASTED));
        assert!(!format!("{error} {error:?}").contains("pasted"), "{error}");
    }
}
