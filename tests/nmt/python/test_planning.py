import json
import pickle
from pathlib import Path

import nmt_train

from tests.nmt.python.support import PackageTest


class PlanningTest(PackageTest):
    def test_gives_the_command_lines_object_report_and_timeline(self):
        options = {"hardware": "2xh100", "hidden_size": 64}
        plan = pickle.loads(pickle.dumps(nmt_train.plan(**options)))
        self.assertEqual(plan, json.loads(self.command("plan", "--json", **options)))
        self.assertEqual(plan.text, self.command("plan", **options, trace="step.svg"))
        self.assertIn(Path("step.svg").read_text(), plan._repr_html_())

    def test_a_model_that_does_not_fit_is_a_memory_error(self):
        options = {"hardware": "1xk80", "hidden_size": 16384}
        with self.assertRaises(MemoryError) as caught:
            nmt_train.plan(**options)
        self.assertIn(str(caught.exception), self.command("plan", status=3, **options))
