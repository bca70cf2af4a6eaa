//! `report` and `study tuning`. `tests/conformance/report_pages.py` looks at the pages in a browser.

use crate::onnx::assert_mentions;
use crate::support::Place;

fn page(place: &Place, subject: &str) -> String {
    place.json(&format!("report {subject} -o page.html"));
    String::from_utf8(place.read("page.html")).unwrap()
}

#[test]
fn a_runs_page_shows_every_task_and_names_stay_text() {
    let place = Place::new();
    let name = "<script>&.onnx";
    place.write(name, place.read("conv.onnx"));
    place.json(&format!("tune {name} --trials 0 -o out"));
    assert_mentions(page(&place, "out"), &["No round of tuning"]);

    let tuned = place.json(&format!("tune {name} --trials 16 -o out"));
    let shown = page(&place, "out");
    assert_mentions(&shown, &["&lt;script&gt;&amp;", "16 trials", "<svg", "measured peak"]);
    assert_mentions(&shown, &["the cost model ordered", "no trials", "<code>conv, relu</code>", "over 3×3×16"]);
    assert!(!shown.contains("<script"));
    for task in tuned["tasks"].as_array().unwrap() {
        assert_eq!(shown.matches(&format!("<code>{}", &task["key"].as_str().unwrap()[..6])).count(), 3);
    }
    assert_mentions(page(&place, "out/records"), &["Dataset records", "The pretrained bundle scores"]);
    assert_mentions(page(&place, "out/model --dataset out"), &["Bundle model", "flatters"]);
    assert_mentions(place.refusal("report tmp -o page.html"), &["tmp", "not an output folder"]);
    assert_mentions(
        page(&place, "out --bundle out"),
        &["Dataset out", "The given bundle scores", "Features that matter"],
    );
    assert_mentions(page(&place, "out --dataset out"), &["Bundle out", "cost_model=&quot;pretrained&quot;"]);

    place.json("tune conv.onnx --trials 16 --cost-model scratch -o cold");
    assert_mentions(page(&place, "out cold"), &["2 tuning runs", "<td>pretrained</td>", "<td>scratch</td>", "0 of 3"]);
    assert_mentions(place.refusal("report out out/model -o page.html"), &["out/model", "only output folders"]);
}

#[test]
fn the_curve_goes_on_after_a_crash_cut_its_last_line() {
    let place = Place::new();
    place.json("tune mlp.onnx --trials 8 -o out");
    let whole = place.read("out/rounds.jsonl");
    place.write("out/rounds.jsonl", [&whole[..], b"{\"format"].concat());
    place.json("tune mlp.onnx --trials 12 -o out");
    let lines = String::from_utf8(place.read("out/rounds.jsonl")).unwrap();
    let rounds: Vec<serde_json::Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.as_bytes().starts_with(&whole) && rounds.is_sorted_by_key(|round| round["seconds"].as_f64()));
    assert_eq!(rounds.iter().filter_map(|round| round["measured"].as_u64()).sum::<u64>(), 12);

    place.write("out/rounds.jsonl", lines.replacen("\"seconds\"", "seconds", 1));
    assert_mentions(place.refusal("report out -o page.html"), &["rounds.jsonl", "line 1"]);
}

#[test]
fn a_study_compares_its_arms_and_resumes() {
    let place = Place::new();
    let study = "study tuning mlp.onnx --seeds 1 --arm both -o study";
    let first = place.json(&format!("{study} --time 2s"));
    let seed = &first["seeds"][0];
    assert_eq!([&first["arms"][0]["arm"], &first["arms"][1]["arm"]], ["baseline", "both"]);
    for arm in first["arms"].as_array().unwrap() {
        assert!(arm["last"][0].as_f64() >= Some(0.9999), "no run ends below the best known: {first}");
    }
    assert_eq!(seed["runs"][0]["curve"][0], seed["runs"][1]["curve"][0]);
    assert!(seed["libraries"]["no_trials"].as_f64() > Some(0.0) && place.read("study/curves.svg").starts_with(b"<svg"));
    place.assert_computes("study/seed-0/best-known", "mlp.onnx");

    std::fs::remove_dir_all(place.path("study/seed-0")).unwrap();
    assert_eq!(place.json(&format!("{study} --time 2s")), first);
    assert_mentions(place.refusal(&format!("{study} --time 3s")), &["seed-0.json", "--time"]);
}
