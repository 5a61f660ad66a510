from cases import control, detection, elementwise, fused, layout, networks

CASES = [
    x for part in (elementwise, layout, networks, detection, fused, control) for x in part.case.all
]
