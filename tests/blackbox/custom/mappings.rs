//! `paylatch check` on mappings that cannot work, or are unsafe.

use std::process::Command;

use super::example;

const SHOP: &str =
    "[fulfill]\nurl = 'http://127.0.0.1:9/'\nsecret = 'env:SHOP_SECRET'\nidempotent = true\n";

/// What to replace, with what, how the line that is blamed begins, and part of the complaint.
const FAULTS: &[[&str; 4]] = &[
    ["{timestamp}:{body}", "{timestamp}:{field:event_id}", "signed =", "must include {body}"],
    ["{timestamp}:{body}", "{body}", "signed =", "must include {timestamp}"],
    ["{timestamp}:{body}", "{time}:{body}", "signed =", "may hold only"],
    ["timestamp_entry = \"ts=\"", "", "signed =", "say where that is"],
    ["separator = \";\"", "", "timestamp_entry =", "needs the `separator`"],
    ["\"h1=\"", "\";h1=\"", "prefix =", "hold the separator"],
    ["\"h1=\"", "\"ts=\"", "prefix =", "must differ from `timestamp_entry`"],
    ["{timestamp}:{body}", "{timestamp}:{body}{header:paddle-signature}", "signed =", "own header"],
    ["key = \"text\"", "key = \"pem\"", "key =", "for this algorithm"],
    ["\"hmac-sha256\"", "\"rsa-sha256\"", "key =", "must be \"pem\" for this algorithm"],
    ["\"hmac-sha256\"", "\"md5\"", "algorithm =", "must be \"hmac-sha256\""],
    [
        "final = [\"transaction.completed\"]",
        "",
        "[sources.paddle.payment.states]",
        "final` is missing",
    ],
    ["[\"transaction.completed\"]", "[]", "final =", "at least one"],
    ["\"transaction.canceled\"", "\"transaction.paid\"", "canceled =", "only one state"],
    ["name = \"paddle\"", "name = \"stripe\"", "name =", "built-in provider"],
    ["name = \"paddle\"", "name = \"a#b\"", "name =", "lower-case letters"],
    ["price_set_by = \"payer\"", "", "[sources.paddle]", "price_set_by` is missing"],
    ["unit = \"minor\"", "unit = \"cents\"", "unit =", "must be \"major\""],
    ["\"data.custom_data.order_id\"", "\"data.id\"", "order_from =", "same field"],
    ["\"event_id\"", "\"data.id\"", "id =", "same field"],
    ["\"data.currency_code\"", "\"data.items[0].currency\"", "currency =", "joined by dots"],
    ["time =", "tiem =", "tiem =", "is unknown"],
];

/// Whether `check` passes, and what it says is wrong.
fn check(config: &str) -> (bool, String) {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("paylatch.toml"), config).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_paylatch"));
    command.env_clear().env("AWS_EC2_METADATA_DISABLED", "true").current_dir(&directory);
    let output = command.args(["check", "paylatch.toml"]).output().unwrap();
    (output.status.success(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn each_fault_fails_the_check_at_its_line() {
    let config = |changes: &[(&str, &str)]| format!("mode = 'test'\n{}{SHOP}", example(changes));
    assert_eq!(check(&config(&[])), (true, String::new()));
    for [from, to, blamed, complaint] in FAULTS {
        let config = config(&[(from, to)]);
        let line = 1 + config.lines().position(|line| line.starts_with(blamed)).unwrap();
        let (passed, said) = check(&config);
        let is_named = said.contains(&format!("line {line}:")) && said.contains(complaint);
        assert!(!passed && is_named, "{from} as {to}, at line {line}: {said}");
    }
}
