//! The dashboard and `report.html`, in a browser.

use serde_json::Value;

use crate::browser::Browser;
use crate::daemon::Daemon;
use crate::support::Scratch;
use crate::{ENDLESS, GRAPH, job, with};

const HOSTILE: &str = "<script>document.title='ran'</script><img src=x>";

fn assert_drawn_and_inert(browser: &Browser) {
    let colours = "[...document.querySelectorAll('canvas')].map((canvas) => new Set(new Uint32Array(\
                   canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data.buffer)).size)";
    let colours: Vec<u32> = serde_json::from_value(browser.evaluate(colours)).unwrap();
    assert!(colours.len() == 3 && colours.iter().all(|&count| count > 20), "two curves and a timeline: {colours:?}");
    assert_eq!(browser.evaluate("[document.scripts.length, document.images.length]"), serde_json::json!([2, 0]));
    assert_eq!(browser.script_errors(), [] as [Value; 0]);
}

#[test]
fn the_dashboard_submits_shows_overlays_zooms_and_cancels() {
    let Some(browser) = Browser::start() else { return };
    let scratch = Scratch::with_graph(GRAPH);
    let daemon = Daemon::start(&scratch, "");
    browser.open(&daemon.url(&format!("/?token={}", daemon.token)));
    browser.fill("[name=data]", "absent");
    browser.click("#submit");
    browser.await_text("#refusal", "no such file");
    for (field, text) in [("data", "graph"), ("name", HOSTILE), ("steps", "30")] {
        browser.fill(&format!("[name={field}]"), text);
    }
    browser.click("#submit");
    browser.await_text("#figures", "Test F1");
    assert_eq!(browser.texts("#title, #jobs .name"), [(); 2].map(|()| format!("#1 {HOSTILE}")));

    let live = daemon.submit(with(job(ENDLESS), "name", "live"));
    browser.await_text("#jobs", "running");
    browser.click("#jobs tr:first-child button");
    browser.await_text("#title", "#2 live");
    browser.await_text(".bottleneck", " is the bottleneck: ");
    let curve = || browser.evaluate("document.querySelector('#curves canvas').toDataURL()");
    let before = curve();
    crate::eventually("the curve to grow", || (curve() != before).then_some(()));
    browser.click("#jobs tr:last-child input");
    browser.await_text(".u-legend", HOSTILE);
    assert_eq!(browser.texts(".u-label")[..3], ["step", "#2 live", &format!("#1 {HOSTILE}")]);

    browser.click("#cancel");
    daemon.await_end(&live, "cancelled");
    browser.await_text("#figures", "cancelled");
    let timeline = || browser.evaluate("document.querySelector('.timeline canvas').toDataURL()");
    let before = timeline();
    browser.click(".timeline button");
    assert!(timeline() != before && browser.texts(".timeline output")[0].ends_with("held"));
    assert_drawn_and_inert(&browser);
}

#[test]
fn a_report_draws_without_the_network_and_shows_class_names_as_text() {
    let Some(browser) = Browser::start() else { return };
    let scratch = Scratch::new();
    let nodes = (0..90).map(|node| format!("{node},{},{}\n", [HOSTILE, "=1+1", "plain"][node % 3], node % 3));
    scratch.write("tables/nodes.csv", format!("id,label,x\n{}", nodes.collect::<String>()));
    let edges = (3..90).map(|node| format!("{node},{}\n", node - 3));
    scratch.write("tables/edges.csv", format!("source,target\n{}", edges.collect::<String>()));
    let run = scratch.train("tables --sampler neighbor --batch-size 8 --steps 60 --eval-every 10");
    browser.open(&format!("file://{}", run.folder.join("report.html").display()));
    let mut names = browser.texts("#classes .name");
    names.sort();
    assert_eq!(names, [HOSTILE, "=1+1", "plain"]);
    assert!(browser.texts("#figures")[0].contains(&format!("{:.4}", run.number("test_f1"))));
    assert_eq!(browser.evaluate("performance.getEntriesByType('resource').length"), 0);
    assert_drawn_and_inert(&browser);
}
