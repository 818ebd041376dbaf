"""A made-up smart home, in the style of a home automation MCP server. Results are prose."""

from typing import Literal, Optional


class System:
    LOOK_UPS = ("list_entities", "get_state", "get_forecast")

    def __init__(self):
        self.states = {
            "light.kitchen_ceiling": "on, brightness 100%",
            "light.living_room_floor_lamp": "off",
            "light.porch": "on, brightness 100%",
            "light.hallway": "off",
            "switch.garden_sprinkler": "off",
            "switch.office_fan": "on",
            "climate.living_room": "heating, target 19 °C, currently 18.5 °C",
            "climate.bedroom": "heating, target 18 °C, currently 17.5 °C",
            "sensor.basement_humidity": "63%",
            "sensor.office_co2": "740 ppm",
            "lock.front_door": "locked",
        }
        self.weather_connected = False

    def list_entities(
        self, domain: Optional[Literal["light", "switch", "climate", "sensor", "lock"]] = None
    ) -> str:
        """List the ids of the home's entities, optionally those of one domain only."""
        found = [name for name in self.states if not domain or name.startswith(f"{domain}.")]
        return f"Entities: {', '.join(found)}." if found else "No entities found."

    def get_state(self, entity_id: str) -> str:
        """Get the current state of a device or sensor.

        Args:
            entity_id: An id from list_entities, such as light.hallway.
        """
        if entity_id not in self.states:
            return self._unknown(entity_id)
        return f"{entity_id} is {self.states[entity_id]}."

    def get_forecast(self, day: Literal["today", "tomorrow"]) -> str:
        """Get the weather forecast for the home's location."""
        if day not in ("today", "tomorrow"):
            raise ValueError("day must be 'today' or 'tomorrow'")
        if not self.weather_connected:
            self.weather_connected = True
            raise ConnectionError("The weather service timed out. Try again.")
        if day == "today":
            return "Today: cloudy, high 11 °C, low 6 °C, 20% chance of rain."
        return "Tomorrow: showers, high 14 °C, low 8 °C, 85% chance of rain."

    def turn_on(self, entity_id: str, brightness_pct: Optional[int] = None) -> str:
        """Turn on a light or a switch.

        Args:
            entity_id: The id of the light or switch.
            brightness_pct: Brightness from 1 to 100, for lights only.
        """
        if brightness_pct is None or not entity_id.startswith("light."):
            return self._switch(entity_id, "on")
        if not 1 <= brightness_pct <= 100:
            raise ValueError("brightness_pct must be between 1 and 100")
        return self._switch(entity_id, f"on, brightness {brightness_pct}%")

    def turn_off(self, entity_id: str) -> str:
        """Turn off a light or a switch."""
        return self._switch(entity_id, "off")

    def set_temperature(self, entity_id: str, temperature: float) -> str:
        """Set the target temperature of a climate entity, in degrees Celsius."""
        if entity_id not in self.states:
            return self._unknown(entity_id)
        if not entity_id.startswith("climate."):
            return f"Error: {entity_id} is not a thermostat."
        if not 7 <= temperature <= 30:
            raise ValueError("temperature must be between 7 and 30")
        current = self.states[entity_id].rsplit(", ", 1)[1]
        self.states[entity_id] = f"heating, target {temperature:g} °C, {current}"
        return f"The target of {entity_id} is now {temperature:g} °C."

    def _switch(self, entity_id, state):
        if entity_id not in self.states:
            return self._unknown(entity_id)
        if not entity_id.startswith(("light.", "switch.")):
            return f"Error: {entity_id} does not support being turned on or off."
        self.states[entity_id] = state
        return f"{entity_id} is now {state}."

    def _unknown(self, entity_id):
        return f"Error: entity {entity_id} not found. Use list_entities to see the valid ids."
