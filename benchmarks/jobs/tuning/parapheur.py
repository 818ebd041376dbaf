"""A made-up French service in the style of an e-signature API. Results are JSON."""

from typing import Optional


class System:
    LOOK_UPS = ("rechercher_demandes", "consulter_demande", "lister_modeles")

    def __init__(self):
        rows = [
            ("DS-2041", "Bail entrepôt Sorbelac", "gerance@example.com", "en_attente", "06-18"),
            ("DS-2056", "Contrat de maintenance Ventélys", "sav@example.com", "signée", "06-05"),
            ("DS-2063", "Devis traiteur Miralune", "devis@example.com", "en_attente", "06-24"),
            ("DS-2078", "Avenant transport Kervalo", "fret@example.com", "refusée", "06-11"),
            ("DS-2085", "Licence logicielle Orbizen", "ventes@example.com", "signée", "06-27"),
            ("DS-2092", "Nettoyage Proprelia", "agence@example.com", "en_attente", "07-03"),
            ("DS-2099", "Mandat comptable Calcurive", "cabinet@example.com", "en_attente", "07-09"),
        ]
        self._demandes = {
            numero: {
                "id": numero,
                "titre": titre,
                "signataire": signataire,
                "statut": statut,
                "expire_le": f"2025-{jour}",
            }
            for numero, titre, signataire, statut, jour in rows
        }
        self._demandes["DS-2078"]["motif_refus"] = "La surcharge carburant est trop élevée."
        self._modeles = {
            "nda-standard": "Accord de confidentialité",
            "presta-cadre": "Contrat-cadre de prestation",
            "cession-image": "Autorisation de droit à l'image",
        }
        self._relances = []

    def _demande(self, demande_id):
        if demande_id not in self._demandes:
            raise LookupError(f"Demande introuvable : {demande_id}")
        return self._demandes[demande_id]

    def rechercher_demandes(self, texte: str) -> list:
        """Recherche des demandes de signature par mots du titre ou par adresse du signataire."""
        mots = [mot for mot in texte.lower().split() if len(mot) > 3]
        scores = [
            (sum(mot in f"{d['titre']} {d['signataire']}".lower() for mot in mots), d)
            for d in self._demandes.values()
        ]
        meilleur = max(score for score, _ in scores)
        trouvees = [d for score, d in scores if score and score == meilleur]
        return [{"id": d["id"], "titre": d["titre"]} for d in trouvees[:5]]

    def consulter_demande(self, demande_id: str) -> dict:
        """Renvoie le détail d'une demande : signataire, statut, expiration, motif d'un refus."""
        return dict(self._demande(demande_id))

    def lister_modeles(self) -> list:
        """Liste les modèles de documents prêts à être envoyés pour signature."""
        return [{"id": cle, "nom": nom} for cle, nom in self._modeles.items()]

    def envoyer_demande(self, modele_id: str, signataire: str) -> dict:
        """Crée une demande de signature à partir d'un modèle et l'envoie.

        Args:
            modele_id: Identifiant du modèle.
            signataire: Adresse e-mail du signataire.
        """
        if modele_id not in self._modeles:
            return {"erreur": "modele_inconnu", "detail": f"Aucun modèle « {modele_id} »."}
        numero = f"DS-{2100 + len(self._demandes)}"
        self._demandes[numero] = {
            "id": numero,
            "titre": self._modeles[modele_id],
            "signataire": signataire,
            "statut": "en_attente",
            "expire_le": "2025-07-15",
        }
        return dict(self._demandes[numero])

    def relancer_signataire(self, demande_id: str, message: Optional[str] = None) -> dict:
        """Envoie un rappel au signataire d'une demande en attente, avec un message facultatif."""
        demande = self._demande(demande_id)
        if demande["statut"] != "en_attente":
            return {"erreur": "statut_invalide", "statut": demande["statut"]}
        self._relances.append((demande_id, message))
        return {"id": demande_id, "relance": "envoyée", "destinataire": demande["signataire"]}

    def annuler_demande(self, demande_id: str) -> dict:
        """Annule définitivement une demande en attente."""
        demande = self._demande(demande_id)
        if demande["statut"] != "en_attente":
            return {"erreur": "statut_invalide", "statut": demande["statut"]}
        demande["statut"] = "annulée"
        return {"id": demande_id, "statut": "annulée"}
