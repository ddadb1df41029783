"""From checked calls to the launches that compute them. Nothing here touches a device."""
