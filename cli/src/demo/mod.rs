//! `paylatch demo`: what goes wrong with webhooks, played against the real pipeline.
//!
//! The stories only act. What is printed and judged is read back from the orders API and the
//! shop's own records.

mod narrate;
mod stage;
mod stories;

use anyhow::ensure;

use self::narrate::Narrator;
use self::stage::Stage;
use self::stories::Story;

pub async fn run() -> anyhow::Result<()> {
    let narrator = Narrator::for_stdout();
    narrator.introduce();
    let stage = Stage::set().await?;
    let mut played = Vec::new();
    for (number, story) in (1..).zip(stories::ALL) {
        narrator.title(number, story);
        let mut scene = stage.scene(format!("order-{}", 1000 + number));
        let acted = (story.act)(&mut scene).await;
        let record = scene.record().await?;
        narrator.tell(&record);
        let verdict = acted.and_then(|()| judge(story, &record.status(), record.shipments()));
        narrator.conclude(&record, &verdict);
        played.push((story, scene, verdict.is_ok()));
    }
    // Judged again, because a later sweep could have shipped an earlier order once more.
    let mut broken = 0;
    for (story, scene, was_kept) in &played {
        let record = scene.record().await?;
        let is_kept = *was_kept && judge(story, &record.status(), record.shipments()).is_ok();
        broken += usize::from(!is_kept);
    }
    ensure!(broken == 0, "{broken} of {} stories broke a promise", played.len());
    let paid = stories::ALL.iter().filter(|story| story.is_paid).count();
    narrator.sum_up(paid, stage.shipments());
    Ok(())
}

fn judge(story: &Story, status: &str, shipments: usize) -> anyhow::Result<()> {
    let owed = usize::from(story.is_paid);
    ensure!(shipments == owed, "the shop should have shipped {owed}, and shipped {shipments}");
    ensure!((status == "fulfilled") == story.is_paid, "the order should not be {status}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_second_or_unpaid_shipment_breaks_a_promise() {
        let cases = [
            (true, "fulfilled", 1, true),
            (true, "fulfilled", 2, false),
            (true, "fulfilled", 0, false),
            (true, "fulfilling", 1, false),
            (false, "open", 0, true),
            (false, "open", 1, false),
            (false, "fulfilled", 0, false),
        ];
        for (is_paid, status, shipments, is_kept) in cases {
            let story = Story { is_paid, ..stories::ALL[0] };
            assert_eq!(judge(&story, status, shipments).is_ok(), is_kept, "{status} {shipments}");
        }
    }
}
