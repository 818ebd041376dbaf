from email.message import EmailMessage

import pytest

from support import write
from support.documents import document_text, search, sources, with_documents, word


def message(subject="Grüße", body="Die Miete beträgt 900 €.", **options):
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "Zoë <zoe@a.test>", subject
    mail.set_content(body, **options)
    return mail


@pytest.mark.parametrize("coding", ["base64", "quoted-printable", "8bit"])
@pytest.mark.parametrize("charset", ["utf-8", "iso-8859-15"])
def test_a_message_is_decoded(coding, charset):
    text = document_text(bytes(message(cte=coding, charset=charset)), "a.eml")
    assert text == "From: Zoë <zoe@a.test>\nSubject: Grüße\n\nDie Miete beträgt 900 €."


def test_a_header_in_plain_utf8_and_a_charset_that_is_wrong():
    data = "Subject: Grüße\nContent-Type: text/plain; charset=utf-8\n\n".encode() + b"f\xfcr"
    text = document_text(data, "a.eml")
    assert text.startswith("Subject: Grüße\n\nf\ufffdr\n[Not read: some characters")


def test_of_two_forms_the_one_with_tables_is_read():
    mail = message(body="See the web version.")
    mail.add_alternative("<table><tr><td>Rent<td>900<tr><td>Tax<td>9</table>", subtype="html")
    assert document_text(bytes(mail), "a.eml").endswith("Grüße\n\nRent | 900\nTax | 9")


def test_attachments_are_read_as_files_of_a_folder_are(work):
    mail = message()
    files = {
        "lease.docx": word(work / "a.docx", "<p><t>Two keys</t></p>").read_bytes(),
        "costs.csv": b"Item;Net\nRent;1,5\nTax;2,25\n",
        "prod.yaml": b"keys: hush",
        "broken.xlsx": b"PK\3\4",
    }
    for name, data in files.items():
        mail.add_attachment(data, "application", "octet-stream", filename=name)
    mail.add_attachment(message("Earlier", "The cellar is damp."))
    folder = write(work / "d/a.eml", bytes(mail)).parent
    found = search("keys", folder)
    assert sources(found) == ["a.eml, attachment lease.docx"] and "hush" not in found
    assert "attachment prod.yaml, since" in found and "broken.xlsx, since it is damaged" in found
    assert sources(search("cellar", folder)) == ["a.eml, attached message"]
    total = with_documents("query_tables", folder, sql="SELECT sum(net) AS s FROM a")
    assert total.endswith("s\n3.75")


def test_a_mailbox(work):
    import mailbox

    box = mailbox.mbox(work / "a.mbox")
    box.add(message("One", "Hello\nFrom here on 10:30 it is cold")), box.add(message("Two", "Tea"))
    box.close()
    assert sources(search("tea", work)) == ["a.mbox, message 2 (Two)"]
    assert "Hello\nFrom here on" in search("cold", work)


def test_encrypted_mail_is_named():
    data = b"Subject: Hi\nContent-Type: application/pkcs7-mime\n\nMIIB"
    assert document_text(data, "a.eml") == "Subject: Hi\n[Not read: encrypted or sealed mail.]"
