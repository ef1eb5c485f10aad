//! The live layers are exact.

use serde_json::json;

use crate::sandbox::{Sandbox, measure, scenario};

#[test]
fn one_kept_tensor_of_1024_bytes_reads_1024() {
    let case = measure(&scenario(200, "kept = []", "kept.append(torch.ones(256))"));
    assert_eq!(json!([case["verdict"], case["layer"], case["bytes_per_iteration"]]), json!(["leak", "tensor", 1024.0]));
    assert_eq!(case["peak_bytes"]["tensor"], 200 * 1024);
}

#[test]
fn a_tensor_that_malloc_maps_is_counted_to_the_byte_on_the_cpu_and_beside_a_simulated_device() {
    for device in ["cpu", "cuda"] {
        let code = scenario(30, "kept = []", "kept.append(torch.empty(40_000_003, dtype=torch.uint8))");
        let case = measure(&format!("device = '{device}'\n{code}"));
        assert_eq!(json!([case["layer"], case["bytes_per_iteration"]]), json!(["tensor", 40_000_003.0]), "{device}");
    }
}

#[test]
fn an_empty_step_reads_0_in_both_live_layers_on_every_iteration() {
    let sandbox = Sandbox::with("iterations = 100\nstep = ''");
    assert_eq!(sandbox.run(&[]).exits(0).case()["verdict"], "flat");
    let rows = sandbox.table("out/case/default/memory.csv");
    assert_eq!(rows.len(), 100);
    assert!(rows.iter().all(|row| row["tensor_bytes"] == "0" && row["heap_bytes"] == "0"), "{:?}", rows[99]);
    assert!(
        rows.iter()
            .all(|row| row["device_tensor_bytes"].is_empty() && row["resident_bytes"].parse::<u64>().unwrap() > 0)
    );
}

#[test]
fn a_clean_training_loop_gains_not_one_byte() {
    let setup = "model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(144, 3))\n\
                 optimizer = torch.optim.AdamW(model.parameters())";
    let step = "loss = F.cross_entropy(model(torch.randn(8, 1, 8, 8)), torch.randint(3, (8,)))\n\
                optimizer.zero_grad()\nloss.backward()\noptimizer.step()";
    let sandbox = Sandbox::with(&scenario(150, setup, step));
    let case = sandbox.run(&[]).exits(0).case();
    assert_eq!(json!([case["verdict"], case["growth"]["tensor"], case["growth"]["heap"]]), json!(["flat", 0.0, 0.0]));
    let rows = sandbox.table("out/case/default/memory.csv");
    assert!(
        rows[5..].iter().all(|row| ["tensor_bytes", "heap_bytes"].iter().all(|layer| row[*layer] == rows[5][*layer]))
    );
}

#[test]
fn the_smallest_tensor_and_a_list_of_floats_are_both_seen() {
    let case = measure(&scenario(300, "kept = []", "kept.append(torch.zeros((), dtype=torch.uint8))"));
    assert_eq!(case["growth"]["tensor"], 1.0);
    let case = measure(&scenario(2000, "losses = []", "losses.append(torch.rand(()).item())"));
    assert_eq!(json!([case["verdict"], case["layer"], case["held_by"][0]["name"]]), json!(["leak", "heap", "losses"]));
}

#[test]
fn a_temporary_shows_in_the_step_peak_alone() {
    let case = measure(&scenario(60, "", "torch.ones(1000 * (i + 1)).sum().item()"));
    assert_eq!(
        json!([case["verdict"], case["layer"], case["bytes_per_iteration"]]),
        json!(["leak", "step_peak", 4000.0])
    );
    assert_eq!(json!([case["peak_bytes"]["tensor"], case["findings"][0]["kind"]]), json!([0, "growing_peak"]));
}

#[test]
fn on_the_simulated_device_transfers_and_factories_count_and_a_second_transfer_is_free() {
    let step = "moved = torch.ones(256).to(device)\n\
                assert moved.to(device) is moved and moved.is_cuda and not moved.cpu().is_cuda\n\
                kept.append((moved, torch.zeros(512, device=device), moved * 2))";
    let case = measure(&format!("device = 'cuda'\n{}", scenario(50, "kept = []", step)));
    assert_eq!(
        json!([case["device"], case["growth"]["device_tensor"], case["growth"]["tensor"]]),
        json!(["simulated", 3072.0, 1024.0])
    );
}

#[test]
fn a_run_without_iterations_goes_on_until_a_buffer_has_filled() {
    let case = measure("setup = 'slots = {}'\nstep = 'slots[i % 5000] = torch.zeros(64)'");
    assert_eq!(
        json!([case["verdict"], case["plateau"]["iteration"], case["budget_spent"]]),
        json!(["plateau", 5000, false])
    );
}

#[test]
fn a_leak_without_iterations_ends_on_its_budget_and_says_so() {
    let sandbox = Sandbox::with("setup = 'kept = []'\nstep = 'kept.append(torch.ones(25000))'");
    let case = sandbox.run(&["--max-memory", "400MB"]).exits(1).case();
    assert_eq!(json!([case["status"], case["verdict"], case["budget_spent"]]), json!(["measured", "leak", true]));
}

#[test]
fn one_late_step_is_mentioned_and_keeps_a_run_without_iterations_going() {
    let once_an_epoch = "setup = 'kept = []'\nstep = 'if i % 1875 == 1874: kept.append(torch.ones(1000))'";
    let case = measure(&format!("iterations = 2048\n{once_an_epoch}"));
    assert!(case["verdict"] == "flat" && case["late_step"]["bytes"].as_u64().unwrap() >= 4000, "{case:#}");
    assert_eq!(Sandbox::with(once_an_epoch).run(&["--budget", "2s"]).case()["verdict"], "leak");
}

#[test]
fn a_nearly_full_dict_is_no_leak_although_it_rehashes_late() {
    let step = "n = random.randint(1, 500)\nif n not in memo: memo[n] = torch.randn(n, 8)";
    for seed in 0..4 {
        let case = measure(&format!("seed = {seed}\n{}", scenario(1500, "memo = {}", step)));
        assert!(case["verdict"] == "plateau" || case["verdict"] == "inconclusive", "{case:#}");
    }
}

#[test]
fn small_blocks_kept_among_large_temporaries_are_also_reported_as_fragmentation() {
    let step = "big = torch.ones(20_000 + 16 * i)\nkept.append(torch.zeros(300))\ndel big";
    let case = measure(&scenario(2000, "kept = []", step));
    assert_eq!(
        json!([case["layer"], case["findings"][0]["kind"], case["findings"][1]["kind"]]),
        json!(["tensor", "held", "fragmentation"]),
        "{case:#}"
    );
}

#[test]
fn every_iteration_is_a_row_until_20_000_and_then_the_stride_doubles() {
    let sandbox = Sandbox::with(&scenario(50_001, "", "pass"));
    let folder = sandbox.run(&[]).exits(0).case()["folder"].clone();
    let rows = sandbox.table(&format!("out/{}/memory.csv", folder.as_str().unwrap()));
    let kept = (0..20_000).chain((20_001..40_000).step_by(2)).chain((40_003..50_000).step_by(4)).chain([50_000]);
    assert!(rows.iter().map(|row| row["iteration"].parse::<u64>().unwrap()).eq(kept));
}
