"""The steps of docs/deploying.md, in order, through the manifests' own containers."""

import json
import subprocess
import time

import pytest
import requests
import yaml

from cluster import Cluster, random_secrets
from engine import BRIEF, make_champion, until
from harness import Endpoint, Site

pytestmark = pytest.mark.timeout(1800)
HEAD, MODEL = "eyescribe-head-ray", "csdi-cmn"
JOB = "ray", "job", "submit", "--", "jobs/tune_cmn.py", "--data=csdi", *BRIEF
STORES = [("StatefulSet", "postgres"), ("StatefulSet", "s3"), ("Deployment", "mlflow")]


class Hospital(Cluster):
    def start_training(self, sidecar=False):
        self.start_ray("eyescribe", self.find("RayCluster", "eyescribe")["spec"], sidecar)

    def start_serving(self):
        spec = self.find("RayService", "reports")["spec"]
        self.start_ray("reports", spec["rayClusterConfig"])
        self._serve("PUT", json=yaml.safe_load(spec["serveConfigV2"]))

    def _serve(self, method, **options):
        token = {"Authorization": f"Bearer {self.secrets['ray']['auth_token']}"}
        url = self.url("reports-head", 8265) + "/api/serve/applications/"
        response = requests.request(method, url, headers=token, timeout=120, **options)
        assert response.ok, response.text
        return response

    def serving_status(self):
        return self._serve("GET").json()["applications"]["eyescribe"]["status"]

    def report(self, image):
        until(lambda: self.serving_status() == "RUNNING")
        service = Endpoint(self.url("reports-head", 8000), self.secrets["serve"]["token"])
        response = service.post([image], MODEL)
        assert response.ok, response.text
        return response.json()

    def json(self, *arguments):
        return json.loads(self.exec(HEAD, "eyescribe", *arguments, "--json").stdout)

    def stored(self):
        """Every dataset, run, metric and registered model, and scores that need their files."""
        login = "eyescribe", self.secrets["mlflow"]["password"]

        def ask(method, route, **body):
            url = f"{self.url('mlflow', 5000)}/api/2.0/mlflow/{route}"
            options = {"auth": login, "headers": {"Host": "mlflow:5000"}, "json": body or None}
            return requests.request(method, url, **options).json()

        experiments = ask("POST", "experiments/search", max_results=9)["experiments"]
        numbers = [each["experiment_id"] for each in experiments]
        table = "/tmp/drafts.csv"
        self.exec(
            HEAD, "eyescribe", "predict", f"{MODEL}@champion", "--data=csdi", f"--out={table}"
        )
        return {
            "datasets": self.json("dataset", "list"),
            "runs": ask("POST", "runs/search", experiment_ids=numbers)["runs"],
            "models": ask("GET", "registered-models/search")["registered_models"],
            "drafts": self.exec(HEAD, "cat", table).stdout,
        }

    def sync(self, source, target):
        keys = self.secrets["s3"] | {"AWS_DEFAULT_REGION": "us-east-1"}
        flags = "--endpoint-url", self.url("s3", 8333), "--delete", "--exclude", "features/*"
        aws = self.podman.tools / "bin/aws"
        self.podman.run(aws, "s3", "sync", *flags, source, target, variables=keys)


@pytest.fixture(scope="module")
def hospital(podman, program, checkout):
    built = subprocess.check_output([program("kustomize"), "build", checkout / "k8s/overlays/cpu"])
    secrets = random_secrets(checkout / "k8s/create-secrets.sh")
    made = Hospital(podman, list(yaml.safe_load_all(built)), secrets)
    for store in STORES:
        made.start(*store)
    made.start_training(sidecar=True)
    return made


@pytest.fixture(scope="module")
def earlier():
    """What one step leaves for the later ones to compare with."""
    return {}


def test_the_autoscaler_keeps_trying_without_its_api_server(hospital, podman):
    sidecar = "eyescribe-head-autoscaler"
    until(lambda: podman.logs(sidecar).count("in run_kuberay_autoscaler") >= 2)  # it ended twice
    assert podman.inspect(sidecar)["State"]["Running"]
    podman("stop", "--time=0", sidecar)


def test_no_container_is_root_and_every_node_is_ready(hospital):
    for container in (HEAD, "mlflow-mlflow", "postgres-postgres", "s3-seaweedfs"):
        assert int(hospital.exec(container, "id", "-u").stdout) in (999, 1000)
    report = hospital.json("doctor")
    assert report["ready"]
    assert sorted(node["cpus"] for node in report["nodes"]) == [0, 4]


def test_the_image_has_what_commands_need_beside_python(hospital):
    hospital.exec(HEAD, "bash", "-c", "mkdir comparison && rmdir comparison && java -version")
    hospital.exec(HEAD, "python", "-c", "import cv2, rapidocr")  # for `dataset build`


def test_workers_are_counted_from_the_pods_cpus(podman, hospital):
    image = podman.inspect(HEAD)["ImageName"]
    count = "from eyescribe_data.batches import usable_cpus; print(usable_cpus())"
    limited = podman("run", "--rm", "--cpus=1", "--network=none", image, "python", "-c", count)
    assert limited.stdout == "1\n"


def test_csdi_is_imported_on_the_head(hospital, podman, public_data):
    podman("cp", public_data / "csdi", f"{HEAD}:/files/csdi")
    table, spec = "/files/csdi/CSDI_annotations.csv", "--spec=datasets/specs/csdi-en.yaml"
    imported = hospital.json("import", table, spec, "--name=csdi", "--workers=2")
    assert (imported["records"], imported["path"][:15]) == (187, "s3://eyescribe/")


def test_a_sweep_that_loses_its_only_worker_for_good_says_so(hospital):
    with hospital.background(HEAD, *JOB, "--set=scaling.node_wait_minutes=0.1") as submitted:
        Site.read_until(submitted, " epoch 1/")
        hospital.delete("eyescribe-worker")
        log = submitted.stdout.read()
    assert "No node came in 0.1 min" in log
    hospital.start_worker("eyescribe", hospital.find("RayCluster", "eyescribe")["spec"])


def test_it_resumes_and_outlasts_the_loss_of_the_store_and_of_a_worker(hospital):
    with hospital.background(HEAD, *JOB) as submitted:
        Site.read_until(submitted, " epoch 3/")
        hospital.delete("s3")
        time.sleep(30)
        hospital.start("StatefulSet", "s3")
        Site.read_until(submitted, " epoch 5/")
        hospital.delete("eyescribe-worker")
        hospital.start_worker("eyescribe", hospital.find("RayCluster", "eyescribe")["spec"])
        log = submitted.stdout.read()
    assert submitted.returncode == 0, log
    assert f"Registered: {MODEL} version 1" in log
    assert ("was lost" in log, "failed" in log) == (True, False)
    make_champion(hospital.exec(HEAD, "eyescribe", "promote", MODEL, "--force", check=False))


def test_serving_starts_by_itself_after_minutes_without_the_store(hospital, photograph, earlier):
    earlier["stored"] = hospital.stored()
    hospital.delete("s3", grace=30)
    hospital.start_serving()
    for _ in range(20):
        time.sleep(10)
        assert hospital.serving_status() == "DEPLOYING"
    hospital.start("StatefulSet", "s3")
    earlier["answer"] = hospital.report(photograph)
    assert len(earlier["answer"]["report"].split()) > 5
    assert Endpoint(hospital.url("reports-head", 8000)).post([photograph], MODEL).status_code == 401


def test_serving_goes_on_without_the_store(hospital, photograph, earlier):
    hospital.delete("s3")
    for _ in range(6):
        time.sleep(3)
        assert hospital.report(photograph)["report"] == earlier["answer"]["report"]
    hospital.start("StatefulSet", "s3")


def test_new_heads_have_lost_nothing(hospital, photograph, earlier):
    hospital.delete("eyescribe-head", "eyescribe-worker", "reports-head", "reports-worker")
    hospital.start_training()
    hospital.start_serving()
    assert len(earlier["stored"]["runs"]) == 3
    assert hospital.stored() == earlier["stored"]
    assert hospital.report(photograph)["report"] == earlier["answer"]["report"]


def test_a_backup_restores_everything_onto_new_volumes(
    hospital, podman, photograph, earlier, tmp_path
):
    database, dump = "postgres-postgres", tmp_path / "mlflow.dump"
    with dump.open("wb") as file:
        hospital.exec(database, "pg_dump", "-U", "mlflow", "-Fc", "mlflow", stdout=file)
    hospital.sync("s3://eyescribe/storage", tmp_path / "storage")
    hospital.delete("--all")
    podman("volume", "rm", "--all")

    for store in STORES:
        hospital.start(*store)
    hospital.start_training()
    assert hospital.json("dataset", "list") != earlier["stored"]["datasets"]
    hospital.sync(tmp_path / "storage", "s3://eyescribe/storage")
    hospital.delete("mlflow")
    anew = "dropdb -U mlflow --force mlflow && createdb -U mlflow mlflow"
    hospital.exec(database, "sh", "-c", anew)
    with dump.open("rb") as file:
        hospital.exec(database, "pg_restore", "-U", "mlflow", "-d", "mlflow", stdin=file)
    hospital.start("Deployment", "mlflow")
    hospital.start_serving()
    assert hospital.stored() == earlier["stored"]
    assert hospital.report(photograph)["report"] == earlier["answer"]["report"]


def test_a_deleted_dataset_leaves_the_stores_disk(hospital, photograph):
    def is_on_disk():
        middle = photograph[len(photograph) // 2 :][:64]
        return any(middle in file.read_bytes() for file in hospital.volume("data-s3").glob("*.dat"))

    assert is_on_disk()
    hospital.json("dataset", "delete", "csdi@1", "--yes")

    def is_gone_after_a_round():
        # This starts the round that SeaweedFS makes every 15 minutes, with the same threshold.
        ask = "printf 'GET /vol/vacuum HTTP/1.0\r\n\r\n' >&3; cat <&3"
        hospital.exec("s3-seaweedfs", "bash", "-c", f"exec 3<>/dev/tcp/127.0.0.1/9333; {ask}")
        return not is_on_disk()

    until(is_gone_after_a_round, 180)
