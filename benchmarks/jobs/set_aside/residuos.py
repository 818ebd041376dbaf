"""Un servicio municipal de residuos inventado. Unas respuestas son JSON y otras, texto."""

import re
import unicodedata
from datetime import date
from typing import Literal


def _palabras(texto):
    llano = unicodedata.normalize("NFKD", texto).encode("ascii", "ignore").decode().lower()
    return set(re.findall(r"\w+", llano)) - {"c", "calle", "de", "del", "la", "los", "n", "numero"}


class System:
    LOOK_UPS = ("buscar_direccion", "consultar_calendario", "listar_contenedores", "ver_recogida")

    def __init__(self):
        self.puntos = {
            41: ("Calle del Olmo 12", "martes", "viernes"),
            42: ("Avenida del Puerto 85", "lunes", "jueves"),
            43: ("Plaza de la Fuente 3", "sábado", "miércoles"),
            44: ("Calle de los Tilos 27", "jueves", "lunes"),
            45: ("Camino del Molino 6", "viernes", "martes"),
        }
        self.contenedores = {
            codigo: {"codigo": codigo, "id_punto": punto, "tipo": tipo, "llenado_pct": llenado}
            for codigo, punto, tipo, llenado in [
                ("CT-410", 41, "papel", 35),
                ("CT-420", 42, "papel", 48),
                ("CT-421", 42, "vidrio", 92),
                ("CT-430", 43, "vidrio", 20),
                ("CT-431", 43, "papel", 55),
                ("CT-440", 44, "envases", 61),
                ("CT-450", 45, "envases", 74),
            ]
        }
        self.recogidas = {
            "RV-5102": {"id_punto": 43, "fecha": "2027-04-14", "enseres": "un colchón"},
            "RV-5117": {"id_punto": 41, "fecha": "2027-04-08", "enseres": "una lavadora"},
            "RV-5123": {"id_punto": 45, "fecha": "2027-04-22", "enseres": "dos sillas"},
        }
        self.anuladas = set()
        self.avisos = []

    def buscar_direccion(self, texto: str) -> dict:
        """Busca una dirección por calle y número, y devuelve el id de su punto de servicio."""
        resultados = [
            {"id_punto": id_punto, "direccion": punto[0]}
            for id_punto, punto in self.puntos.items()
            if _palabras(texto) <= _palabras(punto[0])
        ]
        return {"total": len(resultados), "resultados": resultados}

    def consultar_calendario(self, id_punto: int) -> str:
        """Indica qué día de la semana se recoge cada tipo de residuo en un punto de servicio."""
        direccion, papel, poda = self._punto(id_punto)
        return f"En {direccion} el papel se recoge cada {papel} y los restos de poda, cada {poda}."

    def listar_contenedores(self, id_punto: int) -> list:
        """Lista los contenedores de un punto de servicio, con su tipo y porcentaje de llenado."""
        self._punto(id_punto)
        return [dict(cada) for cada in self.contenedores.values() if cada["id_punto"] == id_punto]

    def ver_recogida(self, codigo: str) -> dict:
        """Muestra una cita de recogida de muebles y enseres. Los códigos son como RV-1234."""
        codigo = codigo.upper()
        if codigo not in self.recogidas:
            return {"error": f"No existe ninguna recogida con el código {codigo}"}
        estado = "anulada" if codigo in self.anuladas else "programada"
        return {"codigo": codigo, **self.recogidas[codigo], "estado": estado}

    def solicitar_recogida(self, id_punto: int, fecha: str, enseres: str) -> str:
        """Programa la recogida a domicilio de muebles u otros objetos voluminosos.

        Args:
            id_punto: El punto de servicio de la dirección.
            fecha: El día de la recogida, como AAAA-MM-DD.
            enseres: Qué hay que retirar.
        """
        direccion = self._punto(id_punto)[0]
        try:
            date.fromisoformat(fecha)
        except ValueError:
            raise ValueError("La fecha debe tener el formato AAAA-MM-DD") from None
        codigo = f"RV-{5130 + len(self.recogidas)}"
        self.recogidas[codigo] = {"id_punto": id_punto, "fecha": fecha, "enseres": enseres}
        return f"Recogida {codigo} programada para el {fecha} en {direccion}: {enseres}."

    def anular_recogida(self, codigo: str) -> str:
        """Anula una cita de recogida de muebles y enseres. No se puede deshacer."""
        codigo = codigo.upper()
        if codigo not in self.recogidas or codigo in self.anuladas:
            return f"No se ha podido anular: no hay ninguna recogida programada como {codigo}."
        self.anuladas.add(codigo)
        return f"La recogida {codigo} queda anulada."

    def crear_aviso(
        self, codigo_contenedor: str, motivo: Literal["vaciado", "rotura", "limpieza"]
    ) -> dict:
        """Avisa a la brigada para que vacíe, repare o limpie un contenedor."""
        if codigo_contenedor.upper() not in self.contenedores:
            raise LookupError(f"Contenedor desconocido: {codigo_contenedor}")
        self.avisos.append({"contenedor": codigo_contenedor.upper(), "motivo": motivo})
        return {"aviso": f"AV-{760 + len(self.avisos)}", **self.avisos[-1], "plazo_horas": 48}

    def _punto(self, id_punto):
        if id_punto not in self.puntos:
            raise LookupError(f"No existe el punto de servicio {id_punto}")
        return self.puntos[id_punto]
