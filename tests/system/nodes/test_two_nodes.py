"""From files to a served model on two nodes, and then a sweep through every kind of fault."""

import json
import shutil
from subprocess import PIPE

import boto3
import pytest

from eyescribe.tracking.experiment import code_tags
from eyescribe_data.summaries.export import export

pytestmark = pytest.mark.timeout(1200)
EPOCHS = 8
SETTINGS = "--data", "eyes", f"--set=train.epochs={EPOCHS}", "--set=scaling.workers=2"


@pytest.fixture(scope="module")
def records(hospital, tmp_path_factory):
    """Imported from files that only the head has."""
    head, files = hospital.head, tmp_path_factory.mktemp("export")
    dataset = head.site.add("source")
    export(dataset, files)
    shutil.copytree(files, head.path("files"))
    imported = head.site.json("import", head.disk / "files", "--name", "eyes", "--workers", 2)
    assert (imported["records"], imported["path"][:14]) == (45, "s3://hospital/")
    return dataset


@pytest.fixture(scope="module")
def undisturbed(desk, eyes):
    """The loss curve of the same recipe in one process, with nothing in its way."""
    run = desk.json("train", desk.recipe("calm"), "--data", "eyes", f"--set=train.epochs={EPOCHS}")
    return desk.curve(run["run_id"], "train_loss")


def test_the_doctor_finds_both_nodes_ready(hospital):
    report = hospital.head.site.json("doctor")
    found = {node["address"]: node["problems"] for node in report["nodes"]}
    assert found == {hospital.head.address: [], hospital.worker.address: []}
    assert (report["ready"], report["capacity"]["cpus"]) == (True, 2)


def test_what_only_one_node_has_is_refused_with_the_remedy(hospital, records):
    head = hospital.head
    shutil.copytree(head.site.home / "storage", head.path("local"))
    private = {"EYESCRIBE_STORAGE": str(head.disk / "local"), "MLFLOW_TRACKING_URI": ""}
    done = head.site.run("train", "cmn-cpu", "--data", "source", **private)
    assert done.returncode == 2
    node = f"Node {hospital.worker.address}: It does not share"
    assert f"{node} the storage {head.disk}/local. Set EYESCRIBE_STORAGE" in done.stderr
    assert f"{node} MLflow's SQLite file" in done.stderr
    assert not head.path("local/features").exists()


def test_the_doctor_names_the_node_that_cannot_reach_mlflow(hospital):
    port = hospital.mlflow.url.rpartition(":")[2]
    rule = f"dport {port} prohibit"
    hospital.worker.sh(f"ip rule add {rule}")
    try:
        done = hospital.head.site.run("doctor", "--json")
    finally:
        hospital.worker.sh(f"ip rule delete {rule}")
    assert done.returncode == 2
    found = {node["address"]: node["problems"] for node in json.loads(done.stdout)["nodes"]}
    assert found[hospital.head.address] == []
    [problem] = found[hospital.worker.address]
    assert "cannot use MLflow" in problem


FAULT = """

def fail_on_one_node(self, epoch, records, train=Worker.train_epoch):
    import ray

    if ray.util.get_node_ip_address() == "{address}":
        raise ZeroDivisionError("from the code that was sent")
    return train(self, epoch, records)


Worker.train_epoch = fail_on_one_node
"""


def test_sent_code_runs_on_the_other_node_and_its_error_ends_the_job(
    hospital, records, checkout, tmp_path
):
    """The other rank waits for this one's gradients, and would for half an hour."""
    site = hospital.head.site
    for folder in ("jobs", "platform", "datasets", "models"):
        shutil.copytree(checkout / folder, tmp_path / folder)
    with (tmp_path / "platform/eyescribe/training/loop.py").open("a") as loop:
        loop.write(FAULT.format(address=hospital.worker.address))
    shutil.copy(site.recipe("faulty"), tmp_path)
    done = site.run(
        "job", "submit", "--address", site.addresses["dashboard"], "--working-dir", ".", "--",
        "jobs/train.py", "faulty.yaml", *SETTINGS, program="ray", cwd=tmp_path,
    )  # fmt: skip
    assert done.returncode == 1
    assert "ZeroDivisionError: from the code that was sent" in done.stdout
    assert "Starting epoch 1 again" not in done.stdout
    runs = {run.info.run_name: run for run in site.runs("eyes")}
    assert runs["faulty"].info.status == "FAILED"
    assert "from the code that was sent" in runs["faulty"].data.tags["eyescribe.error"]
    assert (
        runs["faulty"].data.tags["eyescribe.code_version"] != code_tags()["eyescribe.code_version"]
    )


@pytest.fixture(scope="module")
def night(hospital, records):
    """Trial 1 loses MLflow. Trial 2 loses a node, and then its driver.

    A new node takes the sweep up, with one worker.
    """
    head, site = hospital.head, hospital.head.site
    search = {"grid": True, "early_stopping": False, "max_concurrent": 1}
    search["space"] = {"model.feedforward": [48, 32]}
    command = "tune", site.recipe("night", sweep=search), *SETTINGS
    with site.background(*command, stderr=PIPE) as driver:
        site.read_until(driver, "trial-1 epoch 1/")
        hospital.mlflow.kill()
        without_mlflow = site.read_until(driver, "min for MLflow")
        hospital.mlflow.start()

        site.read_until(driver, "trial-2 epoch 1/")
        hospital.worker.pull_the_plug()
        site.read_until(driver, "trial-2 epoch 4/")
        head.kill(driver)
    before = {run.info.run_name: run for run in site.runs("eyes")}
    hospital.worker = hospital.add_node()
    result = hospital.worker.site.json(*command, "--set=scaling.workers=1")
    return {"without_mlflow": without_mlflow, "before": before, "result": result}


def test_the_night_ends_in_one_finished_sweep_with_the_right_runs(hospital, night):
    site, result, before = hospital.head.site, night["result"], night["before"]
    runs = [run for run in site.runs("eyes") if run.data.tags["eyescribe.recipe"] == "night"]
    assert sorted((run.info.run_name, run.info.status) for run in runs) == [
        ("night sweep", "FINISHED"),
        ("trial-1", "FINISHED"),
        ("trial-2", "FINISHED"),
    ]
    after = {run.info.run_name: run for run in runs}
    assert before["trial-2"].info.status == "RUNNING"
    assert result["run_id"] == before["night sweep"].info.run_id
    assert after["trial-2"].info.run_id == before["trial-2"].info.run_id
    assert after["trial-1"].info.end_time == before["trial-1"].info.end_time
    assert after["trial-2"].data.tags["eyescribe.resumed_with.scaling.workers"] == "1"


def test_two_workers_train_with_everything_on_s3(hospital, night):
    on_both = night["result"]["trials"][0]
    loss = hospital.head.site.curve(on_both["run_id"], "train_loss")
    assert len(loss) == EPOCHS
    assert loss[-1] < loss[0] / 2
    variables = hospital.variables
    s3 = boto3.client(
        "s3",
        variables["AWS_DEFAULT_REGION"],
        endpoint_url=variables["AWS_ENDPOINT_URL"],
        aws_access_key_id=variables["AWS_ACCESS_KEY_ID"],
        aws_secret_access_key=variables["AWS_SECRET_ACCESS_KEY"],
    )
    keys = [o["Key"] for o in s3.list_objects_v2(Bucket="hospital")["Contents"] if o["Size"]]
    assert any(key.startswith("eyescribe/features/@") for key in keys)
    assert any(key.endswith(f"{on_both['run_id']}/artifacts/model/bundle.json") for key in keys)
    lease = night["before"]["night sweep"].data.tags["eyescribe.lease"]
    assert not any(key.startswith((f"eyescribe/runs/{lease}", "eyescribe/leases/")) for key in keys)


def test_training_goes_on_without_mlflow_and_loses_no_metric(hospital, night):
    assert f"trial-1 epoch {EPOCHS}/" in night["without_mlflow"]
    first = night["result"]["trials"][0]["run_id"]
    assert len(hospital.head.site.curve(first, "val_bleu4")) == EPOCHS


def test_a_lost_node_and_driver_do_not_change_what_is_learned(hospital, night, undisturbed):
    site, second = hospital.head.site, night["result"]["trials"][1]["run_id"]
    assert site.curve(second, "train_loss") == pytest.approx(undisturbed, rel=1e-3)


@pytest.mark.slow
def test_a_replica_on_each_node_serves_the_winner(hospital, night, records, endpoint_at):
    site, result = hospital.head.site, night["result"]
    assert result["registered"]["aliases"] == ["candidate"]  # too few patients for the gate
    site.json("promote", "eyes-night", "--force", "--workers", 1)
    settings = "--set=cpus=1", "--set=min_replicas=2", "--set=behind_proxy=true"
    site.json("deploy", "--host", "0.0.0.0", *settings)
    record_id, _, expected = site.samples(result["winner"])[0]
    [record] = (record for record in records.records() if record.id == record_id)
    for node in (hospital.head, hospital.worker):
        service = endpoint_at(
            f"http://{node.address}:8000", hospital.variables["EYESCRIBE_SERVE_TOKEN"]
        )
        assert service.post(record.images, "eyes-night").json()["report"] == expected
