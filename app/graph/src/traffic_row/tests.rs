use heddle_model::report::{Slice, TrafficUpdate};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::Meters;

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() })]

    #[test]
    fn packed_rows_follow_any_updates_as_plain_ones_do(
        frames in prop::collection::vec(prop::collection::vec((0..3_u32, update()), 0..4), 1..4),
    ) {
        let (mut meters, mut plain) = (Meters::default(), [(); 3].map(|()| Traffic::default()));
        for frame in frames {
            meters = meters.with(frame.iter().map(|(row, it)| (*row, Reading::Traffic(it.into()))).collect());
            frame.into_iter().for_each(|(row, update)| plain[row as usize].apply(update));
            for (row, plain) in (0..).zip(&plain) {
                let row = TrafficRow(meters.row(row));
                let counts = plain.slices.iter().map(Slice::counts).fold(Counts::default(), Counts::plus);
                prop_assert_eq!((row.totals().counts, row.totals().open), (counts, plain.open.into()));
                prop_assert_eq!((row.earliest_ms(), row.last_opened_ms()), (plain.earliest_ms(), plain.last_opened_ms));
                prop_assert_eq!(Vec::from_iter(row.slices()), Vec::from_iter(plain.slices.iter().map(WideSlice::from)));
            }
        }
    }

    #[test]
    fn an_earlier_row_comes_back_from_its_difference(
        updates in prop::collection::vec(update(), 2), is_sorted: bool, expired_ms in prop_oneof![Just(i64::MIN), -9..300_i64],
    ) {
        let mut meters = Meters::default();
        let rows = Vec::from_iter(updates.into_iter().map(|mut update| {
            is_sorted.then(|| update.traffic.slices.sort_by_key(|it| it.start_ms));
            meters = meters.with(vec![(0, Reading::Traffic((&update).into()))]);
            meters.row(0).to_vec()
        }));
        for (earlier, later) in [(&*rows[0], &*rows[1]), (&rows[0], &rows[0]), (&rows[0], &[]), (&[], &rows[1])] {
            let ([earlier, later], mut difference, mut row) = ([earlier, later].map(TrafficRow), Vec::new(), Vec::new());
            earlier.write_difference(later, expired_ms, &mut difference);
            later.write_earlier(&difference, &mut row);
            let from_ms = later.slices().next().map_or(i64::MAX, |it| it.start_ms).min(expired_ms);
            let kept = earlier.slices_with_operations(i64::MIN).skip_while(|(it, _)| it.start_ms < from_ms);
            prop_assert_eq!(Vec::from_iter(TrafficRow(&row).slices_with_operations(i64::MIN)), Vec::from_iter(kept));
            prop_assert_eq!(TrafficRow(&row).totals(), earlier.totals());
            prop_assert!(earlier != later || difference.len() < 300, "{}", difference.len());
        }
    }
}

fn update() -> impl Strategy<Value = TrafficUpdate> {
    let count = prop_oneof![Just(0), 0..999_u64, any::<u64>()];
    let time = || prop_oneof![4 => -9..300_i64, 1 => any::<i64>()];
    let slice =
        (time(), any::<(u32, u32)>(), prop::collection::vec(count, COUNTERS)).prop_map(|(start_ms, after, counts)| {
            let counts = Counts::from_array(counts.try_into().unwrap());
            let (first_after_ms, last_after_ms) = if counts.attempts() > 0 { after } else { (0, 0) };
            Slice { start_ms, first_after_ms, last_after_ms, ..Slice::default() }.with_counts(counts)
        });
    (any::<(u32, u32, u32)>(), (time(), time()), prop::option::of(time()), prop::collection::vec(slice, 0..70))
        .prop_map(|((open, open_from_before, rtt_us), (first_ms, last_opened_ms), keep_from_ms, slices)| {
            TrafficUpdate {
                traffic: Traffic {
                    open,
                    open_from_before,
                    last_opened_ms,
                    rtt_us,
                    slices,
                    first_ms,
                    classification: None,
                },
                keep_from_ms,
            }
        })
}
