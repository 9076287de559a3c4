import inspect

from tests.unit.dropin import gated_charm, new_charm, old_charm

OLD_CHARM = inspect.getsource(old_charm)
NEW_CHARM = inspect.getsource(new_charm)
GATED_CHARM = inspect.getsource(gated_charm)
IDLE_CHARM = "import ops\nops.main(ops.CharmBase)"
