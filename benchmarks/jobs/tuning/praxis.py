"""A made-up physiotherapy practice's appointment book. Tools and prose results are in German."""

from typing import Literal

Wochentag = Literal["Montag", "Dienstag", "Mittwoch", "Donnerstag", "Freitag"]


class System:
    LOOK_UPS = ("termine_suchen", "freie_zeiten", "verordnung_abrufen")

    def __init__(self):
        # Patient number -> treatment, sessions prescribed, sessions left.
        self.verordnungen = {
            "P-2041": ("Krankengymnastik", 6, 2),
            "P-2057": ("Manuelle Therapie", 10, 7),
            "P-2063": ("Lymphdrainage", 6, 4),
            "P-2078": ("Krankengymnastik", 6, 5),
            "P-2085": ("Massage", 6, 3),
            "P-2092": ("Wärmetherapie", 6, 1),
            "P-2096": ("Elektrotherapie", 8, 6),
        }
        self.termine = {
            "T-501": ("P-2041", "Dienstag", "09:30"),
            "T-502": ("P-2057", "Mittwoch", "14:00"),
            "T-503": ("P-2063", "Montag", "10:00"),
            "T-504": ("P-2063", "Donnerstag", "16:30"),
            "T-505": ("P-2085", "Freitag", "12:00"),
            "T-506": ("P-2092", "Montag", "15:00"),
        }
        self.frei = {
            "Montag": ["08:30", "13:00"],
            "Dienstag": ["11:00", "15:30"],
            "Mittwoch": ["08:00", "10:30", "17:00"],
            "Donnerstag": ["09:00", "13:30"],
            "Freitag": ["08:00", "11:30"],
        }
        self.letzte_nummer = 506
        self.gesendet = []

    def termine_suchen(self, patientennummer: str) -> str:
        """Listet die anstehenden Termine zu einer Patientennummer auf (Format P-0000)."""
        nummer = self._patient(patientennummer)
        treffer = [
            f"{termin_id} am {tag} um {uhrzeit} Uhr"
            for termin_id, (patient, tag, uhrzeit) in self.termine.items()
            if patient == nummer
        ]
        if not treffer:
            return f"{nummer} hat keine anstehenden Termine."
        return f"Termine von {nummer}: {'; '.join(treffer)}."

    def freie_zeiten(self, tag: Wochentag) -> str:
        """Nennt die freien Behandlungszeiten an einem Tag der Planungswoche."""
        zeiten = self._zeiten(tag)
        if not zeiten:
            return f"Der {tag} ist ausgebucht."
        return f"Am {tag} ist noch frei: {', '.join(sorted(zeiten))} Uhr."

    def verordnung_abrufen(self, patientennummer: str) -> str:
        """Zeigt die laufende ärztliche Verordnung mit der Zahl der offenen Behandlungen."""
        nummer = self._patient(patientennummer)
        heilmittel, gesamt, offen = self.verordnungen[nummer]
        return f"Verordnung für {nummer}: {heilmittel}, {gesamt} Behandlungen, davon {offen} offen."

    def termin_buchen(self, patientennummer: str, tag: Wochentag, uhrzeit: str) -> str:
        """Bucht einen Behandlungstermin zu einer freien Zeit.

        Args:
            patientennummer: Nummer im Format P-0000.
            tag: Tag der Planungswoche.
            uhrzeit: Beginn im Format HH:MM.
        """
        nummer = self._patient(patientennummer)
        zeiten = self._zeiten(tag)
        uhrzeit = uhrzeit.zfill(5)
        if uhrzeit not in zeiten:
            return f"Buchung nicht möglich: {tag}, {uhrzeit} ist keine freie Zeit (Format HH:MM)."
        zeiten.remove(uhrzeit)
        self.letzte_nummer += 1
        termin_id = f"T-{self.letzte_nummer}"
        self.termine[termin_id] = (nummer, tag, uhrzeit)
        return f"Termin {termin_id} für {nummer} am {tag} um {uhrzeit} Uhr gebucht."

    def termin_absagen(self, termin_id: str) -> str:
        """Sagt einen Termin ab und gibt die Zeit wieder frei.

        Args:
            termin_id: Kennung des Termins im Format T-000.
        """
        if termin_id.upper() not in self.termine:
            return f"Fehler: Einen Termin {termin_id} gibt es nicht."
        nummer, tag, uhrzeit = self.termine.pop(termin_id.upper())
        self.frei[tag].append(uhrzeit)
        return f"Termin {termin_id} ({nummer}, {tag}, {uhrzeit} Uhr) wurde abgesagt."

    def sms_senden(self, patientennummer: str, text: str) -> str:
        """Sendet eine SMS an die Mobilnummer, die in der Patientenakte hinterlegt ist."""
        nummer = self._patient(patientennummer)
        if not text.strip():
            raise ValueError("Der Text darf nicht leer sein.")
        self.gesendet.append((nummer, text))
        return f"Die SMS an {nummer} wurde gesendet."

    def _patient(self, patientennummer):
        if patientennummer.upper() not in self.verordnungen:
            raise LookupError(f"Keine Patientenakte mit der Nummer {patientennummer} gefunden.")
        return patientennummer.upper()

    def _zeiten(self, tag):
        if tag not in self.frei:
            raise ValueError(f"Ungültiger Tag: {tag}. Möglich sind Montag bis Freitag.")
        return self.frei[tag]
