"""From a checked call to the launches that compute it. Nothing here touches a device."""
