"""`bench-host pull`."""

import shlex

from appliance.host import images
from appliance.host.engine import connect
from appliance.host.fleet import Host
from appliance.host.images import Choice
from appliance.host.survey import survey


def pull(host: Host, choice: Choice, vendor: str | None) -> int:
    if not images.names_registry(choice.reference("")):
        raise images.no_registry()
    with connect(host.address) as engine:
        variant = ""
        if not choice.is_whole:
            with host.holding():
                facts = survey(engine)
            if not (vendor := vendor or images.find_vendor(engine, facts)):
                raise images.no_vendor(facts)
            # The image may be fetched ahead of the driver.
            variant = images.variant_for(vendor, facts if facts and facts.driver else None)
        reference = choice.reference(variant)
        image = images.pull(engine, reference, host.voice, host.check)
        command = shlex.join(["bench-host", "run", *host.address.flag, "--image", reference])
        host.voice.report(f"Pulled {images.digest(reference, image)}\nRun it with: {command}")
    return 0
