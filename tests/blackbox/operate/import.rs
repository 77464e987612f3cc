//! `import`. The forms of file are tested beside their reader.

use super::desk::{Desk, each, plain};

#[tokio::test]
async fn nothing_is_imported_until_the_whole_file_is_valid_and_then_nothing_ships() {
    let desk = Desk::new().await;
    desk.pay("ours", "25.00").await;
    desk.ask("short", "25").await;
    desk.pay("short", "1.00").await;
    let good = "\u{feff}Shipped in May\r\n\r\nItem;Order ID\r\npen;007\r\nink;007\r\n;\r\n\
        pad;\"a;b\"\r\npen;short\r\npen;ours\r\n";
    desk.write("bad.csv", format!("{good}pen;1,23457E+11\r\npen;\r\n"));
    desk.write("good.csv", good);
    let before = desk.versions().await;
    let refused = desk.run("import bad.csv --reason r").await;
    assert!(refused.err.contains("line 1 is skipped as a title: Shipped in May"));
    assert!(refused.err.contains("line 10: ") && refused.err.contains("line 11: "));
    refused.fails("nothing was imported");
    desk.run("import absent.csv --reason r").await.fails("absent.csv");
    assert_eq!(desk.versions().await, before);

    let first = desk.json("import good.csv --reason 'old shop'").await;
    assert_eq!([&first["imported"], &first["already_fulfilled"]], [3, 1]);
    assert_eq!(desk.json("import good.csv --reason again").await["imported"], 0);
    let fulfilled = desk.json("list --status fulfilled").await;
    assert_eq!(each(&fulfilled, "id"), ["007", "a;b", "ours", "short"]);
    for id in ["007", "a;b", "short"] {
        desk.pay(id, "25.00").await;
    }
    assert_eq!(desk.sweep().await.held, 0);
    assert_eq!(desk.shipped(), ["ours"]);
    desk.run("show 007").await.says("ann imported it as fulfilled: old shop");
}

#[tokio::test]
async fn an_import_ahead_of_going_live_does_not_start_the_sources() {
    let desk = Desk::new().await;
    let test = plain().toml(&desk.stableops, &desk.shop);
    desk.write("live.toml", test.replace("mode = 'test'", "mode = 'live'"));
    desk.write("shipped.csv", "order_id\no-1\n");
    desk.change("import shipped.csv --config live.toml").await;
    let keys: Vec<String> = desk.versions().await.into_keys().map(|key| key.pk).collect();
    assert!(keys.contains(&"live#order#o-1".into()) && !keys.contains(&"live#starts".into()));
}
