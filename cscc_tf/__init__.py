"""Metastatic risk and grade of cutaneous squamous cell carcinoma from H&E slides.

Each `cscc` command is a function of the same name here, imported when it is first used.
"""

import lazy_loader

from cscc_tf.core.environment import prepare

prepare()
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
