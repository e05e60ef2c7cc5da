"""Chains of source sites, to and from xDSL's location attributes."""

from functools import lru_cache

from xdsl.dialects.builtin import CallSiteLoc, FileLineColLoc, IntAttr, LocationAttr, NameLoc, StringAttr
from xdsl.ir import Attribute

from wengert.errors import Site


@lru_cache(maxsize=1 << 14)
def location_of(sites: tuple[Site, ...]) -> LocationAttr | None:
    if len(sites) > 1:
        return CallSiteLoc(location_of(sites[-1:]), location_of(sites[:-1]))  # type: ignore[arg-type]
    if not sites:
        return None
    file, line, column, function = sites[0]
    return NameLoc(StringAttr(function), FileLineColLoc(StringAttr(file), IntAttr(line), IntAttr(column)))


def sites_of(location: Attribute | None, function: str = "?") -> tuple[Site, ...]:
    match location:
        case CallSiteLoc():
            return sites_of(location.caller) + sites_of(location.callee)
        case NameLoc():
            return sites_of(location.location, location.desc.data)
        case FileLineColLoc():
            return (Site(location.filename.data, location.line.data, location.column.data, function),)
    return ()
