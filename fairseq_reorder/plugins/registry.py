"""Registers every plugin with fairseq, and installs the patches, on import."""

from fairseq_reorder.plugins.patches import commands
from fairseq_reorder.plugins.patches.gradient_clipping import patch_gradient_norm
from fairseq_reorder.plugins.patches.imports import import_fairseq_quietly
from fairseq_reorder.runtime.lazy_import import defer_dynamo_import
from fairseq_reorder.runtime.process import (
    enlarge_onednn_cache,
    freeze_gc,
    is_fairseq_command,
    set_fork_start_method,
)

import_fairseq_quietly()

from fairseq_reorder.plugins.models.architectures import register_architectures  # noqa: E402
from fairseq_reorder.plugins.options.parsing import install_flag_validation  # noqa: E402
from fairseq_reorder.plugins.patches.checkpoints import patch_checkpoint_io  # noqa: E402
from fairseq_reorder.plugins.patches.hub import install_hub_interface  # noqa: E402
from fairseq_reorder.plugins.patches.training_startup import (  # noqa: E402
    install_checkpoint_conversion,
    install_startup_checks,
)
from fairseq_reorder.plugins.tasks import preordering_task, translation_task  # noqa: E402, F401

register_architectures()
patch_checkpoint_io()
install_startup_checks()
install_checkpoint_conversion()
install_hub_interface()
patch_gradient_norm()
commands.install_path_validation()
install_flag_validation()
commands.patch_interactive_reader()
if is_fairseq_command():  # A user's program keeps its process-wide settings.
    commands.install_error_handler()
    defer_dynamo_import()
    enlarge_onednn_cache()
    freeze_gc()
    set_fork_start_method()
